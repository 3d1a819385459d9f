"""PSNR, SSIM and spectral angle under the field's three protocols, and a region against a spectrum.

| protocol | PSNR                            | SSIM                            |
| -------- | ------------------------------- | ------------------------------- |
| float    | clip to 0..1, peak 1            | on those values, valid region   |
| uint8    | clip, round to 0..255, peak 255 | on those integers, valid region |
| mst      | no clip, round(256 x), peak 255 | unclipped floats, zero-padded   |
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from snapcube.cube import Cube, as_array, as_cube, is_batch
from snapcube.curves import read_spectrum, spectrum_in_bands
from snapcube.errors import SnapcubeError
from snapcube.files.stored import finite_float32, naming, shape_text

PROTOCOLS = ("float", "uint8", "mst")
MAX_PSNR = 150.0  # dB, past float32's precision. Identical bands score this, because JSON has no infinity.
_MAX_SCALE_RATIO = 10
_WINDOW_RADIUS, _WINDOW_SIGMA = 5, 1.5
_BLOCK = 24  # pixels
_C1, _C2 = 0.01**2, 0.03**2
_ROUNDING = 0.5  # nm by which a band may lie outside a spectrum's range


class Region(NamedTuple):
    """A rectangle of pixels, counted from 0."""

    top: int
    left: int
    height: int
    width: int

    @staticmethod
    def inside(shape: tuple[int, ...], numbers: Sequence[int]) -> "Region":
        """The region of these four numbers, if a cube of this shape has it."""
        if len(numbers) != 4 or not all(isinstance(number, int | np.integer) for number in numbers):
            raise SnapcubeError(f"a region is four whole numbers, top, left, rows and columns, not {numbers!r}")
        top, left, height, width = numbers
        if not (0 <= top < top + height <= shape[0] and 0 <= left < left + width <= shape[1]):
            raise SnapcubeError(
                f"the region of {height} x {width} pixels at row {top}, column {left} "
                f"must be at least one pixel, inside the cube's {shape_text(shape[:2])}"
            )
        return Region(*numbers)

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def pixels(self, cube: Cube) -> np.ndarray:
        return cube.data[self.window]

    def mean_spectrum(self, cube: Cube) -> np.ndarray:
        return self.pixels(cube).mean(axis=(0, 1), dtype=np.float64)


@dataclass(frozen=True)
class Scores:
    psnr: float  # dB, the mean over bands
    ssim: float  # the mean over bands
    sam: float  # degrees, the mean over pixels
    psnr_per_band: tuple[float, ...]


@dataclass(frozen=True)
class SpectrumScores:
    """Over the bands that the spectrum covers. `scale` times `mean` is the least-squares fit to `reference`."""

    sam: float  # degrees
    rmse: float  # of that fit, in the spectrum's units
    scale: float
    wavelengths: tuple[float, ...] | None
    mean: tuple[float, ...]  # the region's
    reference: tuple[float, ...]  # the spectrum, in those bands


def evaluate(
    cube: Cube | ArrayLike,
    truth: Cube | ArrayLike,
    protocol: str = "float",
    peak: float = 1.0,
    region: Sequence[int] | None = None,
) -> Any:
    """The `Scores` of a cube against the truth, or a list of them for two batches. `peak` is the full scale of both.

    The truth is resampled to the cube's wavelengths. With `region` (top, left, rows, columns) only that is scored.
    """
    if not is_batch(cube) and not is_batch(truth):
        return _scores(cube, truth, protocol, peak, region)
    cubes, truths = (list(cast(Any, side)) if is_batch(side) else [side] for side in (cube, truth))
    if len(cubes) != len(truths):
        raise SnapcubeError(f"there are {len(cubes)} cubes, but {len(truths)} truths")
    return [_scores(one, other, protocol, peak, region) for one, other in zip(cubes, truths, strict=True)]


def evaluate_spectrum(
    cube: Cube | ArrayLike,
    spectrum: str | Path | ArrayLike,
    wavelengths: ArrayLike | None = None,
    region: Sequence[int] | None = None,
) -> SpectrumScores:
    """Compare the mean spectrum of `region` (top, left, rows, columns; by default all) with a spectrometer's.

    That is a CSV file, or values at `wavelengths` in nm, or else one value per band.

    >>> scores = evaluate_spectrum(Cube([[[1, 2, 2]]], [500, 600, 700]), [2, 4], wavelengths=[500, 600])
    >>> scores.sam, scores.scale, scores.wavelengths
    (0.0, 2.0, (500.0, 600.0))
    """
    cube = as_cube(cube)
    if isinstance(spectrum, str | Path):
        spectrum, listed = read_spectrum(spectrum)
        wavelengths = listed if wavelengths is None else wavelengths
    values = as_array(spectrum).astype(float)
    known = None if wavelengths is None else as_array(wavelengths).astype(float)
    if values.ndim != 1 or (known is not None and known.shape != values.shape):
        raise SnapcubeError("a spectrum is one list of values, with as many wavelengths if it has any")
    reference, covered, centres = _in_bands(cube, values, known)
    area = Region.inside(cube.data.shape, (0, 0, *cube.data.shape[:2]) if region is None else region)
    mean = area.mean_spectrum(cube)[covered]
    for name, curve in (("the cube" if region is None else "the region", mean), ("the spectrum", reference)):
        if not np.isfinite(curve).all():
            raise SnapcubeError(f"{name} has values that are NaN or infinite")
        if not curve.any():
            raise SnapcubeError(f"{name} is zero in every band that is compared")
    scale = float(mean @ reference / (mean @ mean))
    return SpectrumScores(
        spectral_angle(mean[None, None], reference[None, None]),
        float(np.sqrt(np.mean((scale * mean - reference) ** 2))),
        scale,
        None if centres is None else tuple(centres.tolist()),
        tuple(mean.tolist()),
        tuple(reference.tolist()),
    )


def _in_bands(
    cube: Cube, values: np.ndarray, known: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """A spectrum in those of the cube's bands that it covers, which bands they are, and their wavelengths."""
    bands, every = cube.wavelengths, np.ones(cube.bands, bool)
    if bands is None or known is None:
        if len(values) != cube.bands:
            lacking = "the spectrum lists no wavelengths" if known is None else "the cube has no wavelengths"
            raise SnapcubeError(f"{lacking}, and {len(values)} values do not pair with {cube.bands} bands")
        return (values, every, bands) if known is None else (values[np.argsort(known)], every, np.sort(known))
    covered = (bands >= known.min() - _ROUNDING) & (bands <= known.max() + _ROUNDING)
    if covered.sum() < 2:
        raise SnapcubeError(
            f"the spectrum runs from {known.min():g} to {known.max():g} nm and the cube from {bands.min():g} "
            f"to {bands.max():g} nm; they must share at least two bands"
        )
    return spectrum_in_bands(values, known, bands)[covered], covered, bands[covered]


def _scores(
    cube: Cube | ArrayLike, truth: Cube | ArrayLike, protocol: str, peak: float, region: Sequence[int] | None
) -> Scores:
    with naming("the cube"):
        cube = as_cube(cube)
        estimate = finite_float32(cube.data)
    with naming("the truth"):
        reference = finite_float32(as_cube(truth).resample(cube.wavelengths).data)
    whole = estimate, reference
    if region is not None and estimate.shape == reference.shape:
        window = Region.inside(estimate.shape, region).window
        estimate, reference = estimate[window], reference[window]
    _check_comparable(estimate, reference, protocol, peak)
    _check_same_scale(*whole)  # a black region says nothing of the scale
    if min(estimate.shape[:2]) <= 2 * _WINDOW_RADIUS:
        part = "cube" if region is None else "region"
        raise SnapcubeError(f"SSIM needs at least 11 x 11 pixels, and the {part} has {shape_text(estimate.shape[:2])}")
    psnrs, ssim = _psnrs(estimate, reference, protocol, peak), _ssim(estimate, reference, protocol, peak)
    return Scores(float(psnrs.mean()), ssim, spectral_angle(estimate, reference), tuple(psnrs.tolist()))


def psnr(estimate: np.ndarray, truth: np.ndarray, protocol: str = "float", peak: float = 1.0) -> float:
    """Mean PSNR over the bands of two rows x columns x bands arrays. The estimate may be arbitrarily bad."""
    _check_comparable(estimate, truth, protocol, peak)
    return float(_psnrs(estimate, truth, protocol, peak).mean())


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
    top = truth.max()
    if top > 100 * peak or (top > 1.5 * peak and np.count_nonzero(truth > 1.5 * peak) > 0.01 * truth.size):
        raise SnapcubeError(
            f"the truth reaches {top:g}, but scores assume a scale of 0 to {peak:g}; "
            "bring both cubes to that scale, or give their full scale as the peak"
        )


def _check_same_scale(estimate: np.ndarray, truth: np.ndarray) -> None:
    low, high = sorted(np.einsum("ijk,ijk->", array, array, dtype=np.float64) ** 0.5 for array in (estimate, truth))
    if high > _MAX_SCALE_RATIO * low > 0:
        raise SnapcubeError(
            f"the scales differ {high / low:.0f} times: the cube reaches {estimate.max():g} "
            f"and the truth {truth.max():g}; bring both to the same scale"
        )


def _scaled(part: np.ndarray, protocol: str, peak: float) -> np.ndarray:
    """In float64, on a scale of 0..1, and clipped and rounded as the protocol's SSIM has it."""
    part = part.astype(np.float64, order="C")
    if peak != 1:
        part /= peak
    if protocol != "mst":
        part.clip(0, 1, out=part)
    return np.floor(part * 255 + 0.5) / 255 if protocol == "uint8" else part  # MATLAB rounds halves up


def _blocks(shape: tuple[int, ...], overlap: int = 0) -> Iterator[tuple[slice, slice]]:
    """Squares of pixels that fit the processor's cache."""
    down, across = ([slice(at, at + _BLOCK + overlap) for at in range(0, end - overlap, _BLOCK)] for end in shape[:2])
    return product(down, across)


def _psnrs(estimate: np.ndarray, truth: np.ndarray, protocol: str, peak: float) -> np.ndarray:
    errors = np.zeros(truth.shape[2])
    for block in _blocks(truth.shape):
        x, y = (_scaled(cube[block], protocol, peak) for cube in (estimate, truth))
        error = (np.rint(x * 256) - np.rint(y * 256)) / 255 if protocol == "mst" else x - y
        errors += np.einsum("ijk,ijk->k", error, error)
    return -10 * np.log10(np.maximum(errors / truth[..., 0].size, 10 ** (-MAX_PSNR / 10)))


def _ssim(estimate: np.ndarray, truth: np.ndarray, protocol: str, peak: float) -> float:
    """Wang et al. (2004), with an 11 x 11 Gaussian window, from the local moments of x + y and x - y."""
    overlap, total, count = 2 * _WINDOW_RADIUS, 0.0, 0
    if protocol == "mst":
        estimate, truth = (np.pad(cube, [(_WINDOW_RADIUS,) * 2] * 2 + [(0, 0)]) for cube in (estimate, truth))
    distances = np.arange(_BLOCK + overlap) - np.arange(_BLOCK)[:, None] - _WINDOW_RADIUS
    windows = np.exp(-0.5 * (distances / _WINDOW_SIGMA) ** 2) * (np.abs(distances) <= _WINDOW_RADIUS)
    windows /= windows[0].sum()

    def mean(values: np.ndarray) -> np.ndarray:
        rows, columns, _ = values.shape
        return windows[: rows - overlap, :rows] @ (windows[: columns - overlap, :columns] @ values).swapaxes(0, 1)

    for block in _blocks(truth.shape, overlap):
        x, y = (_scaled(cube[block], protocol, peak) for cube in (estimate, truth))
        both, apart = x + y, x - y
        level, bias = mean(both) ** 2, mean(apart) ** 2
        contrast, error = mean(both**2) - level + 2 * _C2, mean(apart**2) - bias
        level += 2 * _C1
        similarity = (level - bias) * (contrast - error) / ((level + bias) * (contrast + error))
        total, count = total + similarity.sum(), count + similarity.size
    return float(total / count)


def spectral_angle(estimate: np.ndarray, truth: np.ndarray) -> float:
    """The mean angle between spectra, in degrees, over the pixels where the truth is not all zero.

    For unit vectors the angle is 2 atan(|x - y| / |x + y|), which unlike arccos is exact near zero.
    """
    total, count = 0.0, 0
    for block in _blocks(truth.shape):
        (x, _), (y, lit) = _unit(estimate[block]), _unit(truth[block])
        total += 2 * np.arctan2(_length(x - y), _length(x + y)).sum(where=lit)
        count += int(lit.sum())
    return float(np.degrees(total / max(count, 1)))


def _unit(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a length of 1, and whether each had any."""
    spectra = spectra.astype(np.float64, order="C")
    lengths = _length(spectra)
    return spectra / np.maximum(lengths, np.finfo(np.float64).tiny)[..., None], lengths > 0


def _length(spectra: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(spectra, spectra))
