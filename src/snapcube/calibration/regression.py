"""How well a mask predicts the fine detail of some frames, when each patch may have any spectrum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.reconstruction.patches import SIDE, Patches, detail, flat, gram_root, orthonormal

_CANDIDATES, _CHOSEN, _FEWEST = 4096, 160, 8  # patches, of the smallest size
_BRIGHTEST = 0.75  # of a frame's patches, at most, are chosen
_PIXELS_PER_UNKNOWN = 6
_LEAST_DETAIL, _LEAST_TRUSTED = 1e-4, 0.4  # of the frame's peak; of a patch's pixels
_FLOOR = 1e-4  # of a patch's detail: no fit counts as better than this
_MOST_LEVERAGE = 0.9
_SURE, _LEAST_DEVIATION = 3, 0.03  # standard errors; of one patch's gain
LEAST_GAIN, LARGE_GAIN = 0.01, 0.3  # as logarithms: 1% of the error, and about a quarter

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

    def residuals(self, regressors: np.ndarray) -> np.ndarray:
        """What least squares leaves of each patch's detail."""
        rows, details = torch.from_numpy(regressors), torch.from_numpy(self.details)[:, None]
        spectra = torch.cholesky_solve((details @ rows.mT).mT, gram_root(rows))
        return (details - spectra.mT @ rows)[:, 0].numpy()

    def mean_spectrum(self, regressors: np.ndarray) -> np.ndarray:
        """The least-squares fit to all patches at once."""
        rows = torch.from_numpy(np.hstack(list(regressors)))
        return torch.cholesky_solve(rows @ torch.from_numpy(self.details).reshape(-1, 1), gram_root(rows)).numpy()[:, 0]

    def errors(self, regressors: np.ndarray) -> np.ndarray:
        """Each patch's squared error when every pixel is predicted from the others (leave-one-out, or PRESS)."""
        leverages = np.square(orthonormal(regressors)).sum(1)
        return unexplained(self.residuals(regressors) / (1 - leverages.clip(max=_MOST_LEVERAGE)))


def unexplained(residuals: np.ndarray) -> np.ndarray:
    """The share of each patch's detail that a fit leaves."""
    return np.square(residuals).sum(1, dtype=np.float64) + _FLOOR


def surely_above(values: np.ndarray, least: float, sure: float = _SURE) -> bool:
    """Whether the mean exceeds both `least` and `sure` standard errors of values that scatter evenly about 0.

    The scatter is taken from the negative values, since a few clear patches often gain far more than the rest.
    """
    deviation = max(np.sqrt(2 * np.square(values.clip(max=0)).mean()), _LEAST_DEVIATION)
    return bool(values.mean() > max(least, sure * deviation / np.sqrt(len(values))))


def surely_better(errors: np.ndarray, others: np.ndarray, least: float = LEAST_GAIN, sure: float = _SURE) -> bool:
    """A paired test over the patches, on the logarithms of their errors."""
    return surely_above(np.log(others / errors), least, sure)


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
