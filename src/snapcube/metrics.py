"""PSNR, SSIM and spectral angle, under the three protocols in use in the field.

| protocol | PSNR                            | SSIM                            |
| -------- | ------------------------------- | ------------------------------- |
| float    | clip to 0..1, peak 1            | on those values, valid region   |
| uint8    | clip, round to 0..255, peak 255 | on those integers, valid region |
| mst      | no clip, round(256 x), peak 255 | unclipped floats, zero-padded   |
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from snapcube.cube import Cube, as_cube, is_batch
from snapcube.errors import SnapcubeError
from snapcube.files.stored import finite_float32, naming, shape_text

PROTOCOLS = ("float", "uint8", "mst")
MAX_PSNR = 150.0  # dB, past float32's precision. Identical bands score this, because JSON has no infinity.
_MAX_SCALE_RATIO = 10
_WINDOW_RADIUS, _WINDOW_SIGMA = 5, 1.5
_C1, _C2 = 0.01**2, 0.03**2


@dataclass(frozen=True)
class Scores:
    psnr: float  # dB, the mean over bands
    ssim: float  # the mean over bands
    sam: float  # degrees, the mean over pixels
    psnr_per_band: tuple[float, ...]


def evaluate(cube: Cube | ArrayLike, truth: Cube | ArrayLike, protocol: str = "float", peak: float = 1.0) -> Any:
    """The `Scores` of a cube against the truth, or a list of them for two batches. `peak` is the full scale of both.

    The truth is resampled to the cube's wavelengths.
    """
    if not is_batch(cube) and not is_batch(truth):
        return _scores(cube, truth, protocol, peak)
    cubes, truths = (list(cast(Any, side)) if is_batch(side) else [side] for side in (cube, truth))
    if len(cubes) != len(truths):
        raise SnapcubeError(f"there are {len(cubes)} cubes, but {len(truths)} truths")
    return [_scores(one, other, protocol, peak) for one, other in zip(cubes, truths, strict=True)]


def _scores(cube: Cube | ArrayLike, truth: Cube | ArrayLike, protocol: str, peak: float) -> Scores:
    with naming("the cube"):
        cube = as_cube(cube)
        estimate = finite_float32(cube.data)
    with naming("the truth"):
        reference = finite_float32(as_cube(truth).resample(cube.wavelengths).data)
    _check_comparable(estimate, reference, protocol, peak)
    _check_same_scale(estimate, reference)
    if min(estimate.shape[:2]) <= 2 * _WINDOW_RADIUS:
        raise SnapcubeError(f"SSIM needs at least 11 x 11 pixels, and the cube has {shape_text(estimate.shape[:2])}")
    per_band = [(_psnr(x, y, protocol), _ssim(x, y, protocol)) for x, y in _bands(estimate, reference, peak)]
    psnrs, ssims = zip(*per_band, strict=True)
    return Scores(float(np.mean(psnrs)), float(np.mean(ssims)), _spectral_angle(estimate, reference), psnrs)


def psnr(estimate: np.ndarray, truth: np.ndarray, protocol: str = "float", peak: float = 1.0) -> float:
    """Mean PSNR over the bands of two rows x columns x bands arrays. The estimate may be arbitrarily bad."""
    _check_comparable(estimate, truth, protocol, peak)
    return float(np.mean([_psnr(x, y, protocol) for x, y in _bands(estimate, truth, peak)]))


def _check_comparable(estimate: np.ndarray, truth: np.ndarray, protocol: str, peak: float) -> None:
    if protocol not in PROTOCOLS:
        raise SnapcubeError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    if not 0 < peak < np.inf:
        raise SnapcubeError(f"the peak must be a positive number, not {peak:g}")
    if estimate.shape != truth.shape or truth.ndim != 3:
        raise SnapcubeError(
            f"the cube is {shape_text(estimate.shape)} and the truth is {shape_text(truth.shape)}; "
            "they must have the same rows x columns x bands"
        )
    # Real data sets have a few highlights above full scale.
    if truth.max() > 100 * peak or np.count_nonzero(truth > 1.5 * peak) > 0.01 * truth.size:
        raise SnapcubeError(
            f"the truth reaches {truth.max():g}, but scores assume a scale of 0 to {peak:g}; "
            "bring both cubes to that scale, or give their full scale as the peak"
        )


def _check_same_scale(estimate: np.ndarray, truth: np.ndarray) -> None:
    low, high = sorted(np.einsum("ijk,ijk->", array, array, dtype=np.float64) ** 0.5 for array in (estimate, truth))
    if high > _MAX_SCALE_RATIO * low > 0:
        raise SnapcubeError(
            f"the scales differ {high / low:.0f} times: the cube reaches {estimate.max():g} "
            f"and the truth {truth.max():g}; bring both to the same scale"
        )


def _bands(estimate: np.ndarray, truth: np.ndarray, peak: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of bands on a scale of 0..1, in float64, one at a time to bound memory."""
    for band in range(truth.shape[2]):
        yield (
            np.divide(estimate[..., band], peak, dtype=np.float64),
            np.divide(truth[..., band], peak, dtype=np.float64),
        )


def _clipped(band: np.ndarray, protocol: str) -> np.ndarray:
    band = band.clip(0, 1)
    return np.floor(band * 255 + 0.5) / 255 if protocol == "uint8" else band  # MATLAB rounds halves up


def _psnr(estimate: np.ndarray, truth: np.ndarray, protocol: str) -> float:
    x, y = (np.rint(band * 256) / 255 if protocol == "mst" else _clipped(band, protocol) for band in (estimate, truth))
    return float(-10 * np.log10(np.maximum(np.mean((x - y) ** 2), 10 ** (-MAX_PSNR / 10))))


def _ssim(estimate: np.ndarray, truth: np.ndarray, protocol: str) -> float:
    """Wang et al. (2004), with an 11 x 11 Gaussian window."""
    from scipy.ndimage import gaussian_filter

    def blur(image: np.ndarray) -> np.ndarray:
        blurred = gaussian_filter(image, _WINDOW_SIGMA, mode="constant", radius=_WINDOW_RADIUS)
        valid = slice(None) if protocol == "mst" else slice(_WINDOW_RADIUS, -_WINDOW_RADIUS)
        return blurred[valid, valid]

    x, y = (band if protocol == "mst" else _clipped(band, protocol) for band in (estimate, truth))
    mean_x, mean_y = blur(x), blur(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = blur(x * y) - product, blur(x * x + y * y) - squares
    return float(np.mean((2 * product + _C1) * (2 * covariance + _C2) / ((squares + _C1) * (variances + _C2))))


def _spectral_angle(estimate: np.ndarray, truth: np.ndarray) -> float:
    """The mean angle between spectra, in degrees, over the pixels where the truth is not all zero.

    For unit vectors the angle is 2 atan(|x - y| / |x + y|), which unlike arccos is exact near zero.
    """
    total, count = 0.0, 0
    for estimate_row, truth_row in zip(estimate, truth, strict=True):
        lit = truth_row.any(axis=1)
        x, y = _unit(estimate_row[lit]), _unit(truth_row[lit])
        total += 2 * np.arctan2(np.linalg.norm(x - y, axis=1), np.linalg.norm(x + y, axis=1)).sum()
        count += len(x)
    return float(np.degrees(total / max(count, 1)))


def _unit(spectra: np.ndarray) -> np.ndarray:
    spectra = spectra.astype(np.float64)
    return spectra / np.linalg.norm(spectra, axis=1, keepdims=True).clip(min=np.finfo(np.float64).tiny)
