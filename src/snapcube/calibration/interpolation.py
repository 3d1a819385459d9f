"""How to interpolate a mask that has moved by part of a pixel.

Averaging two neighbours is right for sharp pixels that fill their squares. Behind a lens it blurs too much,
and a mask that was itself resampled needs sharpening. So the frames choose the weights of the neighbours.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snapcube.calibration.evidence import Evidence, surely_better, unexplained
from snapcube.calibration.patches import Sampler, detail, flat
from snapcube.calibration.placement import MovableMask, Placement

_REACH = 5  # neighbours on each side
_TAPS = np.arange(_REACH, -_REACH - 1, -1)  # how far each weight moves the mask
_ROUNDS = 6


def fitted_sampler(evidence: Evidence, mask: MovableMask, placement: Placement) -> Sampler | None:
    """A sampler for a placement that is a plain offset, if one does surely better than the usual."""
    offsets = placement.down, placement.right
    axes = [axis for axis in (0, 1) if offsets[axis] % 1]
    if placement.turn or placement.growth or not axes:
        return None
    camera, whole = placement.stretched(mask.camera), mask.sampler(Placement(*map(round, offsets)))
    wide = detail(evidence.patches.widened(_REACH).patterns(camera, evidence.spectra, whole))
    kernels = [(1 - np.abs(_TAPS - (offset - round(offset)))).clip(0).astype(np.float32) for offset in offsets]
    for axis in axes * _ROUNDS:
        across = _filtered(wide, kernels[1 - axis], 3 - axis)
        kernels[axis] = _improved(evidence, sliding_window_view(across, len(_TAPS), 2 + axis), kernels[axis])

    def sample(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rows = rows[..., :1, :] + np.arange(-_REACH, rows.shape[-2] + _REACH)[:, None]
        columns = columns[..., :1] + np.arange(-_REACH, columns.shape[-1] + _REACH)
        return _filtered(_filtered(whole(rows, columns), kernels[0], -3), kernels[1], -2)

    fitted, usual = (
        unexplained(evidence.residuals(evidence.patterns(camera, sampler)))
        for sampler in (sample, mask.sampler(placement))
    )
    # Along a dispersion the weights can also mimic the scene's colours, which gains a little and does harm.
    return sample if surely_better(fitted, usual, 0.9 if camera.spread else 0.98) else None


def _filtered(array: np.ndarray, kernel: np.ndarray, axis: int) -> np.ndarray:
    return np.einsum("...t,t->...", sliding_window_view(array, len(kernel), axis), kernel)


def _improved(evidence: Evidence, neighbours: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """One Gauss-Newton step on a kernel, given patches x K x side x side x taps patterns. Its sum stays 1."""
    neighbours = flat(np.moveaxis(neighbours, -1, 2)) * evidence.trusted[:, None, None]
    patterns = kernel @ neighbours
    inverse = np.linalg.pinv(patterns @ patterns.mT, 1e-5, hermitian=True) @ patterns
    light = (inverse @ evidence.details[..., None]).mT
    residuals = evidence.details - (light @ patterns)[:, 0]
    slopes = np.einsum("pk,pktn->ptn", light[:, 0], neighbours)
    slopes -= slopes @ inverse.mT @ patterns  # less what another spectrum could do
    weighted = slopes / unexplained(residuals)[:, None, None]
    normal, gradient = (weighted @ slopes.mT).sum(0), (weighted @ residuals[..., None]).sum(0)[:, 0]
    kernel = kernel + np.linalg.solve(normal + 1e-4 * normal.trace() * np.eye(len(kernel)), gradient)
    return (kernel / kernel.sum()).astype(np.float32)
