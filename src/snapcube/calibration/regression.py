"""How well a mask predicts the fine detail of some frames, when each patch may have any spectrum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.reconstruction.patches import SIDE, Patches, detail, flat, orthonormal

_CANDIDATES, _CHOSEN, _FEWEST = 4096, 160, 8  # patches, of the smallest size
_BRIGHTEST = 0.75  # of a frame's patches, at most, are chosen
_PIXELS_PER_UNKNOWN = 6
_LEAST_DETAIL, _LEAST_TRUSTED = 1e-4, 0.4  # of the frame's peak; of a patch's pixels
_FLOOR = 1e-4  # of a patch's detail: no fit counts as better than this
_MOST_LEVERAGE = 0.9
_SURE = 3  # standard errors
_LEAST_GAIN = 0.01

Developed = tuple[np.ndarray, np.ndarray | None]  # a snapshot and its weights


@dataclass(frozen=True)
class Sample:
    """Well-lit patches of some frames."""

    patches: Patches
    details: np.ndarray  # patches x pixels, each of unit length
    trusted: np.ndarray  # where the detail rests on good pixels

    @staticmethod
    def halves(camera: Camera, frames: Sequence[Developed]) -> tuple["Sample", "Sample"]:
        """One sample to fit corrections to, and one to test them on. Both run from bright to dark."""
        shape = camera.turned(frames[0][0]).shape
        wanted = math.isqrt(_PIXELS_PER_UNKNOWN * max(camera.bands, camera.spread + 1)) + 2
        side = max(min(wanted, math.isqrt(math.prod(shape) // (2 * _FEWEST)), min(shape)), SIDE)
        grid = Patches.grid(shape, _CANDIDATES, side)
        if len(grid) < _FEWEST:
            raise SnapcubeError("the frame is too small to check: that takes about 50 x 50 pixels")
        most = max(min(int(_BRIGHTEST * len(grid)), _CHOSEN * SIDE // side // len(frames)), _FEWEST)
        parts = zip(*(_brightest(camera, grid, frame, most) for frame in frames), strict=True)
        chosen, details, trusted = map(np.concatenate, parts)
        if len(chosen) < _FEWEST:
            raise SnapcubeError("too little of the frame shows any detail; check with a well-lit scene")
        sample = Sample(grid[chosen], details, trusted)
        return sample[::2], sample[1::2]

    def __getitem__(self, chosen: slice) -> "Sample":
        return Sample(self.patches[chosen], self.details[chosen], self.trusted[chosen])

    def regressors(self, patterns: np.ndarray) -> np.ndarray:
        """Patches x K x pixels: the detail of these patterns."""
        return flat(detail(patterns) * self.trusted[:, None])

    def residuals(self, regressors: np.ndarray, leave_one_out: bool = False) -> np.ndarray:
        """What least squares leaves of each patch's detail, or each pixel's error when the others predict it."""
        basis = orthonormal(regressors)
        residuals = self.details - ((basis @ self.details[..., None]).mT @ basis)[:, 0]
        if leave_one_out:
            residuals /= 1 - np.einsum("nkp,nkp->np", basis, basis).clip(max=_MOST_LEVERAGE)
        return residuals


def unexplained(residuals: np.ndarray) -> np.ndarray:
    """The share of each patch's detail that a fit leaves."""
    return np.square(residuals).sum(1, dtype=np.float64) + _FLOOR


def gain(errors: np.ndarray, others: np.ndarray | float) -> float:
    """The mean log ratio of patches' errors. It compares likelihoods when each patch has its own noise."""
    return float(np.log(others / errors).mean())


def surely_better(
    errors: np.ndarray, others: np.ndarray | float, least: float = _LEAST_GAIN, sure: float = _SURE
) -> bool:
    """Whether the `gain` exceeds `least`, and `sure` standard errors in a paired test over the patches."""
    gains = np.log(others / errors)
    roots = np.sign(gains) * np.sqrt(np.abs(gains))  # the smoothest patches gain far more than the rest
    return bool(gains.mean() > least and roots.mean() > sure * roots.std(ddof=1) / np.sqrt(len(roots)))


def likely_better(errors: np.ndarray, others: np.ndarray) -> bool:
    """For a choice between two corrections, where doubt does not favour either as it does the camera file."""
    return surely_better(errors, others, least=0, sure=1)


def _brightest(camera: Camera, grid: Patches, frame: Developed, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers of a frame's best patches, their detail at unit length, and where that rests on good pixels."""
    snapshot, weight = frame
    squares = grid.cut(camera.turned(snapshot)) / (np.abs(snapshot).max() or np.float32(1))
    good = np.ones(squares.shape, bool) if weight is None else grid.cut(camera.turned(weight)) > 0
    trusted = np.asarray(sliding_window_view(good, (3, 3), (1, 2)).all((3, 4)))
    details = flat(detail(squares) * trusted)
    lengths = np.linalg.norm(details, axis=1)
    order = np.argsort(-(squares * good).sum((1, 2)))
    chosen = order[((lengths > _LEAST_DETAIL) & (trusted.mean((1, 2)) > _LEAST_TRUSTED))[order]][:most]
    return chosen, details[chosen] / lengths[chosen, None], trusted[chosen]
