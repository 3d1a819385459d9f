"""The well-lit patches of some frames, and how much of their detail a camera leaves unexplained."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.reconstruction.patches import Patches, Sampler, detail, flat, orthonormal, smooth_spectra

_CANDIDATES, _CHOSEN, _FEWEST = 4096, 120, 8  # patches
_SPECTRA = 8
_FLOOR = 1e-4  # of a patch's detail: no fit counts as better than this

Developed = tuple[np.ndarray, np.ndarray | None]  # a snapshot and its weights


class Evidence:
    """Each patch is fitted with a smooth spectrum of its own, so nothing is assumed about the scene's colours."""

    def __init__(self, camera: Camera, frames: Sequence[Developed]) -> None:
        grid = Patches.grid(camera.turned(frames[0][0]).shape, _CANDIDATES)
        if len(grid) < _FEWEST:
            raise SnapcubeError("the frame is too small to check: that takes about 50 x 50 pixels")
        most = min(max(len(grid) * 3 // 5, _FEWEST), max(_CHOSEN // len(frames), 1))
        parts = zip(*(_brightest(camera, grid, frame, most) for frame in frames), strict=True)
        chosen, self.details, self.trusted = map(np.concatenate, parts)
        if len(chosen) < _FEWEST:
            raise SnapcubeError("too little of the frame shows any detail; check with an ordinary, well-lit scene")
        self.patches = grid[chosen]
        self.spectra = smooth_spectra(camera.bands, _SPECTRA)

    def patterns(self, camera: Camera, sample: Sampler | None = None) -> np.ndarray:
        """Patches x K x pixels: an orthonormal basis of the detail that this mask could print."""
        return orthonormal(flat(detail(self.patches.patterns(camera, self.spectra, sample))) * self.trusted[:, None])

    def residuals(self, patterns: np.ndarray) -> np.ndarray:
        return residuals_of(self.details, patterns)

    def chance(self, patterns: np.ndarray) -> np.ndarray:
        """The shares that the patterns leave unexplained of detail that has nothing to do with them."""
        return unexplained(residuals_of(np.roll(self.details[:, ::-1], len(self.details) // 2, 0), patterns))


def residuals_of(details: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """What each patch's orthonormal patterns leave of its detail."""
    return details - ((patterns @ details[..., None]).mT @ patterns)[:, 0]


def unexplained(residuals: np.ndarray) -> np.ndarray:
    """The share of each patch's detail that a fit leaves."""
    return np.square(residuals).sum(1, dtype=np.float64) + _FLOOR


def misfit(shares: np.ndarray) -> float:
    """The mean logarithm, which is the likelihood when each patch has its own noise: smooth ones count most."""
    return float(np.log(shares).mean())


def surely_better(shares: np.ndarray, others: np.ndarray, ratio: float = 0.99, total: float = 0.3) -> bool:
    """Whether a fit leaves less unexplained than another does in most patches, and on average `ratio` times as much.

    Its gains must also add up to `total` nats. The default is more than fitting a few numbers to noise gives.
    """
    gains = np.log(others / shares)
    return bool(gains.mean() > -np.log(ratio) and gains.sum() > total and np.median(gains) > 0)


def _brightest(camera: Camera, grid: Patches, frame: Developed, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers of a frame's best patches, their detail at unit length, and where that rests on good pixels."""
    snapshot, weight = frame
    squares = grid.cut(camera.turned(snapshot)) / (np.abs(snapshot).max() or np.float32(1))
    good = np.ones(squares.shape, bool) if weight is None else grid.cut(camera.turned(weight)) > 0
    trusted = flat(np.asarray(sliding_window_view(good, (3, 3), (1, 2)).all((3, 4))))
    details = flat(detail(squares)) * trusted
    lengths = np.linalg.norm(details, axis=1)
    order = np.argsort(-(squares * good).sum((1, 2)))
    chosen = order[((lengths > 1e-4) & (trusted.mean(1) > 0.4))[order]][:most]
    return chosen, details[chosen] / lengths[chosen, None], trusted[chosen]
