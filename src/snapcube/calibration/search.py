"""Finding roughly where a mask lies, by correlation. `Fit` takes it from there."""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from snapcube.calibration.fit import Fit
from snapcube.calibration.placement import Placement
from snapcube.calibration.regression import Sample
from snapcube.reconstruction.patches import detail, flat, orthonormal

MAX_OFFSET = 9  # pixels
MAX_WARP = 5  # pixels of rotation or magnification
_REACH = MAX_OFFSET + 2 * MAX_WARP
_PATCHES = 24  # at least, if there are so many
_PENALTY = 0.002  # per pixel: it settles ties, as in a mosaic, for the least move


def locate(fit: Fit) -> tuple[float, Placement]:
    """The best placement in whole pixels, and about the share of the detail that it explains."""
    camera, sample = fit.mask.camera, fit.training[:: max(len(fit.training.patches) // _PATCHES, 1)]
    patches = sample.patches
    chunks = patches.widened(_REACH).chunks(max(camera.bands, camera.spread))
    explained = np.concatenate([_explained_by_offset(fit, sample[chunk]) for chunk in chunks])
    windows = sliding_window_view(explained, (2 * MAX_OFFSET + 1,) * 2, (1, 2))
    middles = patches.tops + patches.height / 2, patches.lefts + (patches.width - camera.spread) / 2
    offsets = np.arange(-MAX_OFFSET, MAX_OFFSET + 1)
    distances = np.hypot(offsets[:, None], offsets)

    def best(rotation: int, magnification: int) -> tuple[float, Placement]:
        moves = Placement(rotation=rotation, magnification=magnification).moves(camera, *middles)
        down, right = (np.rint(move).astype(int).clip(-2 * MAX_WARP, 2 * MAX_WARP) + 2 * MAX_WARP for move in moves)
        scores = windows[np.arange(len(patches)), down, right].mean(0)
        scores *= 1 - _PENALTY * (distances + np.hypot(rotation, magnification))
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        return float(scores.max()), Placement(int(offsets[row]), int(offsets[column]), rotation, magnification)

    warps = [0] if fit.mask.repeats else range(-MAX_WARP, MAX_WARP + 1)
    return max(best(*warp) for warp in product(warps, repeat=2))


def _explained_by_offset(fit: Fit, sample: Sample) -> np.ndarray:
    """For each patch, the share of its detail explained with the mask moved by up to `_REACH`, down and right.

    The patterns are made orthonormal once, over the whole window that is searched.
    """
    patterns = detail(fit.patterns(sample.patches.widened(_REACH), Placement()))
    details = sample.details.reshape(sample.trusted.shape)[:, None]
    size = [fft.next_fast_len(length, real=True) for length in patterns.shape[2:]]
    basis = orthonormal(flat(patterns)).reshape(patterns.shape) * (patterns.shape[2] / details.shape[2])
    products = fft.irfft2(fft.rfft2(basis, size) * fft.rfft2(details, size).conj(), size)
    return np.square(products[..., 2 * _REACH :: -1, 2 * _REACH :: -1]).sum(1)
