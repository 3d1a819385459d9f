"""A mask moved by part of a pixel.

Averaging two neighbours is right for sharp pixels that fill their squares. Behind a lens it blurs too much,
and a file that was itself resampled needs that undone. Either way, each axis is one matrix.
"""

from typing import NamedTuple

import numpy as np

from snapcube.calibration.placement import LEAST_UNKNOWN, MovableMask, beyond
from snapcube.camera.validation import MAX_TRANSMISSION

_MARGIN = 32  # pixels of mask continued past each edge
_LOST = 1e-3  # of the power of some detail
_APERTURE_ROUNDS, _PUSH = (12, 100), 0.04
_FILTER_ROUNDS, _SAMPLED_FILTERS = 5, 512


class Resampling(NamedTuple):
    down: float
    right: float
    sharpness: float = 0  # 0 is linear, 1 a cubic spline and 2 Fourier interpolation; between them, a blend
    undoes: bool = False  # whether the file is the true mask resampled by the opposite move
    depth: float = 2  # when undoing, detail that the file holds at under 10^-depth of its power counts as lost
    bounds: tuple[float, float] = (0, MAX_TRANSMISSION)  # of the true transmissions
    thorough: bool = False  # when undoing, whether to take longer over what the file has lost


def resampled(mask: MovableMask, how: Resampling) -> tuple[np.ndarray, np.ndarray]:
    """The moved and turned transmissions, and how much of each pixel the file leaves unknown."""
    camera, fill = mask.camera, mask.fill[:, None, None]
    planes = np.subtract(np.moveaxis(camera.transmission(camera.turned(camera.mask)), 2, 0), fill, order="C")
    low, high = (bound - fill for bound in how.bounds)
    if how.undoes:
        moved, unknown = _undone(planes, mask, how, low, high)
    else:
        (down, known_rows), (across, known_columns) = (
            _matrix(mask, axis, move, how.sharpness, cut=mask.edge == "cut") for axis, move in enumerate(how[:2])
        )
        moved, unknown = (down @ planes @ across.T).clip(low, high), _unknown(known_rows, known_columns)
    return np.moveaxis(moved + fill, 0, 2), unknown


def _undone(
    planes: np.ndarray, mask: MovableMask, how: Resampling, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A deconvolution. What the file has lost or clipped is restored in part by projections onto likely masks."""
    mask = mask if mask.edge == "wrap" else MovableMask(mask.camera, "mirror")
    blurs = [_matrix(mask, axis, -move, how.sharpness, cut=True)[0] for axis, move in enumerate(how[:2])]
    down, across = (_inverse(blur, 10.0**-how.depth) for blur in blurs)
    unknown = _unknown(*((_inverse(blur, _LOST) * blur.T).sum(1) for blur in blurs))
    least, most = planes.min((1, 2), keepdims=True), planes.max((1, 2), keepdims=True)

    def consistent(moved: np.ndarray) -> np.ndarray:
        surplus = planes - (blurs[0] @ moved @ blurs[1].T).clip(least, most)
        return (moved + down @ surplus @ across.T).clip(low, high)

    moved = last = (down @ planes @ across.T).clip(low, high)
    if len(planes) == 1:  # an aperture is mostly open or shut, so early rounds push it against the bounds
        for number, push in enumerate(np.linspace(1, 0, _APERTURE_ROUNDS[how.thorough]).tolist()):
            ahead = moved + number / (number + 3) * (moved - last)
            moved, last = consistent(((1 + _PUSH * push**2) * ahead).clip(low, high)), moved
    elif how.thorough:  # an array has few kinds of filter
        for seed in range(_FILTER_ROUNDS):
            moved[:, unknown < LEAST_UNKNOWN] = _likes(moved[:, unknown < LEAST_UNKNOWN].T, seed).T
            moved = consistent(moved)
    return moved * (unknown < 0.9), unknown  # where the file says next to nothing, the mean is the best guess


def _likes(spectra: np.ndarray, seed: int) -> np.ndarray:
    """Each spectrum's nearest in a sample of them. Unlike its own error, that one's averages out along a line."""
    from scipy.cluster.vq import vq

    sample = np.random.default_rng(seed).choice(spectra, _SAMPLED_FILTERS)
    return np.concatenate([sample[vq(part, sample)[0]] for part in np.array_split(spectra, len(spectra) // 2**14 + 1)])


def _unknown(known_rows: np.ndarray, known_columns: np.ndarray) -> np.ndarray:
    """Relative to the usual pixel: a loss that all share is not one that a frame could make good."""
    known = np.outer(known_rows / np.median(known_rows), known_columns / np.median(known_columns))
    return np.sqrt((1 - known).clip(0))


def _matrix(mask: MovableMask, axis: int, move: float, sharpness: float, cut: bool) -> tuple[np.ndarray, np.ndarray]:
    """What moves one axis, and the share of each pixel's variance that is known.

    With `cut`, pixels that come from past an edge get nothing.
    """
    length = mask.shape[axis]
    margin = 0 if mask.edge == "wrap" and length % mask.periods[axis] == 0 else _MARGIN
    pixels, positions = np.arange(length), np.arange(-margin, length + margin)
    weights = _kernel(len(positions), move, sharpness)[pixels[:, None] - positions]
    filled = mask.filled(positions, axis) > 0
    matrix = np.zeros((length, length), np.float32)
    np.add.at(matrix.T, mask.sources(positions, axis)[~filled], weights.T[~filled])
    if cut and margin:
        matrix[beyond(pixels - move, length) > 0.01] = 0
    power = np.square(weights)
    return matrix, 1 - power @ (filled & (mask.edge == "unknown")) / power.sum(1)


def _kernel(length: int, move: float, sharpness: float) -> np.ndarray:
    """The circular convolution that moves a line."""

    def sampled(centre: float) -> np.ndarray:
        """The responses of a triangle and of a cubic B-spline."""
        distances = np.abs((np.arange(length) - centre + length / 2) % length - length / 2)
        triangle = (1 - distances).clip(0)
        return np.fft.rfft([triangle, (2 - distances).clip(0) ** 3 - 4 * triangle**3])

    linear, spline = sampled(move) / sampled(0)
    fourier = np.exp(-2j * np.pi * np.fft.rfftfreq(length) * move)
    response = spline + min(abs(sharpness - 1), 1.1) * ((linear if sharpness < 1 else fourier) - spline)
    return np.fft.irfft(response, length).round(7).astype(np.float32)


def _inverse(blur: np.ndarray, floor: float) -> np.ndarray:
    """Wiener's, scaled to keep the contrast of coarse detail."""
    normal = blur.T @ blur + floor * np.eye(len(blur))
    return ((1 + floor) * np.linalg.solve(normal, blur.T)).round(7).astype(np.float32)
