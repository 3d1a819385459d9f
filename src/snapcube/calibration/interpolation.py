"""How to interpolate a mask that has moved by part of a pixel.

Averaging two neighbours is right for sharp pixels that fill their squares. Behind a lens it blurs too much,
and a mask that was itself resampled needs sharpening. So the frames choose the weights of the neighbours.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.calibration.evidence import Evidence, misfit, surely_better, unexplained
from snapcube.calibration.patches import Sampler, detail, flat, orthonormal
from snapcube.calibration.placement import MovableMask, Placement

_REACH = 12  # neighbours on each side
_TAPS = np.arange(_REACH, -_REACH - 1, -1)  # how far each weight moves the mask
_FREE = np.abs(_TAPS) <= 5  # wider, and the detail would not settle the contrast
_MOVES = np.arange(-20, 21) / 20
_ROUNDS = 5


class Interpolation(NamedTuple):
    placement: Placement
    whole: Placement  # the move in whole pixels, after which the kernels apply
    kernels: Sequence[np.ndarray] = ()  # down and across; none for the usual averaging
    sharpens: bool = False

    def sampler(self, mask: MovableMask) -> Sampler | None:
        def sample(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            rows = rows[..., :1, :] + np.arange(-_REACH, rows.shape[-2] + _REACH)[:, None]
            columns = columns[..., :1] + np.arange(-_REACH, columns.shape[-1] + _REACH)
            values = mask.sampler(self.whole)(rows, columns)
            return _filtered(_filtered(values, self.kernels[0], -3), self.kernels[1], -2)

        return sample if self.kernels else None


def fit_interpolation(evidence: Evidence, mask: MovableMask, placement: Placement) -> Interpolation:
    """The usual averaging, unless the placement is a plain offset and other weights do surely better."""
    whole = Placement(round(placement.down), round(placement.right))
    best = Interpolation(placement, whole)
    if placement.turn or placement.growth:
        return best
    camera = placement.stretched(mask.camera)
    wide = detail(evidence.patches.widened(_REACH).patterns(camera, evidence.spectra, mask.sampler(whole)))

    def shares(across: np.ndarray, kernel: np.ndarray, axis: int) -> np.ndarray:
        patterns = flat(_filtered(across, kernel, 2 + axis)) * evidence.trusted[:, None]
        return unexplained(evidence.residuals(orthonormal(patterns)))

    def better(kernels: Sequence[np.ndarray], ratio: float) -> bool:
        one, other = (shares(_filtered(wide, down, 2), across, 1) for down, across in (kernels, best.kernels or usual))
        return surely_better(one, other, ratio)

    moves = [placement.down - whole.down, placement.right - whole.right]
    usual = list(map(_averaging, moves))
    sharp, free = usual.copy(), usual.copy()
    for axis in (0, 1, 0):
        across = _filtered(wide, sharp[1 - axis], 3 - axis)
        moves[axis] = float(min(_MOVES, key=lambda move: misfit(shares(across, _unaveraging(move), axis))))
        sharp[axis] = _unaveraging(moves[axis])
    if any(moves) and better(sharp, 0.95):
        best = Interpolation(
            placement._replace(down=whole.down + moves[0], right=whole.right + moves[1]), whole, sharp, sharpens=True
        )
    if not (placement.down % 1 or placement.right % 1):
        return best
    for axis in (0, 1) * _ROUNDS:
        across = _filtered(wide, free[1 - axis], 3 - axis)
        free[axis] = _improved(evidence, sliding_window_view(across, len(_TAPS), 2 + axis), free[axis])
    # Along a dispersion, free weights can also mimic the scene's colours, which gains a little and does harm.
    return Interpolation(placement, whole, free) if better(free, 0.9 if camera.spread else 0.98) else best


def _averaging(move: float) -> np.ndarray:
    return (1 - np.abs(_TAPS - move)).clip(0).astype(np.float32)


def _unaveraging(move: float) -> np.ndarray:
    """The kernel that best undoes `_averaging(-move)`."""
    effects = np.transpose([np.convolve(tap, _averaging(-move)) for tap in np.eye(len(_TAPS))])
    kernel = np.linalg.lstsq(effects, np.convolve(_averaging(0), _averaging(0)))[0]
    return (kernel / kernel.sum()).astype(np.float32)


def _filtered(array: np.ndarray, kernel: np.ndarray, axis: int) -> np.ndarray:
    """The kernel's weighted sum of each run of values along an axis, as one matrix product."""
    matrix = sliding_window_view(np.eye(array.shape[axis], dtype=np.float32), len(kernel), 1) @ kernel
    return np.moveaxis(np.tensordot(array, matrix, (axis, 0)), -1, axis)


def _improved(evidence: Evidence, neighbours: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """One Gauss-Newton step on a kernel, given patches x K x side x side x taps patterns. Its sum stays 1."""
    neighbours = flat(np.moveaxis(neighbours, -1, 2)) * evidence.trusted[:, None, None]
    patterns = kernel @ neighbours
    inverse = np.linalg.pinv(patterns @ patterns.mT, 1e-5, hermitian=True) @ patterns
    light = (inverse @ evidence.details[..., None]).mT
    residuals = evidence.details - (light @ patterns)[:, 0]
    slopes = np.einsum("pk,pktn->ptn", light[:, 0], neighbours[:, :, _FREE])
    slopes -= slopes @ inverse.mT @ patterns  # less what another spectrum could do
    weighted = slopes / unexplained(residuals)[:, None, None]
    normal, gradient = (weighted @ slopes.mT).sum(0), (weighted @ residuals[..., None]).sum(0)[:, 0]
    kernel = kernel.copy()
    kernel[_FREE] += np.linalg.solve(normal + 1e-4 * normal.trace() * np.eye(len(normal)), gradient)
    return (kernel / kernel.sum()).astype(np.float32)
