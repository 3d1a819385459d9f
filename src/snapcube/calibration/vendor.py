"""New mosaic cameras from what their makers supply: a calibration file, or a list of peak wavelengths."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from snapcube.calibration.bands import Bands
from snapcube.camera import Camera
from snapcube.camera.masks import repeated
from snapcube.camera.sensor import Sensor
from snapcube.curves import band_integrals
from snapcube.errors import SnapcubeError
from snapcube.files.imec import Range, read_calibration
from snapcube.files.stored import naming, shape_text
from snapcube.files.wavelengths import nanometres

_PANCHROMATIC = ("pan", "clear")
_SAMPLES = 2000  # of a modelled response
_SKIRT = 2  # widths beyond the outermost peaks, where modelled responses end
_REACH = 2  # band spacings beyond the filters' own bands, where a cube's may still lie


def from_calibration(path: Path, range_name: str | None, bands: Bands) -> Camera:
    """The mosaic of imec's calibration file."""
    calibration = read_calibration(path)
    with naming(path):
        chosen = _range(calibration.ranges, range_name)
        cell = np.arange(math.prod(calibration.cell)).reshape(calibration.cell)
        sensor = Sensor(calibration.area, resolution=calibration.resolution).with_bit_depth(calibration.bit_depth)
        return _mosaic(cell, sensor, calibration.samples, chosen.responses, chosen.bands, bands)


def from_peaks(
    listed: str,
    cell: tuple[int, ...] | None,
    resolution: tuple[int, ...],
    origin: tuple[int, ...],
    width: float | None,
    bands: Bands,
) -> Camera:
    """A mosaic of Gaussian pass bands of equal area, by default as wide at half height as they are far apart.

    `listed` goes row by row through the cell, which starts at `origin`. A filter called `pan` passes the whole range.
    """
    peaks = _peaks(listed)
    cell = cell or (math.isqrt(len(peaks)),) * 2
    if math.prod(cell) != len(peaks):
        raise SnapcubeError(f"{len(peaks)} peaks do not fill a {shape_text(cell)} cell; give its shape with --layout")
    if (centres := np.unique(peaks[~np.isnan(peaks)])).size < 2:
        raise SnapcubeError("a mosaic needs at least two different peaks")
    width = np.ptp(centres) / (len(centres) - 1) if width is None else width
    if not np.ptp(centres) / _SAMPLES < width < centres[0] / _SKIRT:
        raise SnapcubeError(f"the filters cannot be {width:g} nm wide; give their width with --fwhm")
    if (np.array(origin) >= resolution).any():
        raise SnapcubeError(f"the first cell lies beyond the sensor's {shape_text(resolution)} pixels")
    samples = np.linspace(centres[0] - _SKIRT * width, centres[-1] + _SKIRT * width, _SAMPLES)
    curves = 0.5 ** np.square(2 * (samples - peaks[:, None]) / width)
    curves[np.isnan(peaks)] = np.abs(samples - samples.mean()) < (np.ptp(centres) + width) / 2
    sensor = Sensor((*origin, *np.subtract(resolution, origin)), resolution=resolution)
    numbers = np.arange(len(peaks)).reshape(cell)
    return _mosaic(numbers, sensor, samples, curves / curves.sum(1, keepdims=True), centres, bands)


def _mosaic(
    cell: np.ndarray, sensor: Sensor, samples: np.ndarray, curves: np.ndarray, own: np.ndarray, asked: Bands
) -> Camera:
    """Its bands are the filters' `own`, unless others are asked for. Own bands beyond those model the light there."""
    assert sensor.crop
    own, spacing = own.round(3), np.ptp(own) / max(len(own) - 1, 1)
    wavelengths = np.sort(_wavelengths(own, asked, spacing))
    if wavelengths[0] < own[0] - _REACH * spacing or wavelengths[-1] > own[-1] + _REACH * spacing:
        raise SnapcubeError(
            f"the filters' bands run from {own[0]:.0f} to {own[-1]:.0f} nm, "
            f"so they cannot give {wavelengths[0]:g} to {wavelengths[-1]:g} nm"
        )
    outer = own[(own < wavelengths[0] - spacing / 2) | (own > wavelengths[-1] + spacing / 2)]
    table, beyond = band_integrals(curves, samples, wavelengths), None
    scale = table.max() or 1
    if outer.size:
        shares = band_integrals(curves, samples, np.r_[outer, wavelengths])[:, : outer.size]
        beyond = np.vstack([outer, shares / scale])
    camera = Camera.filter_array(repeated(cell, sensor.crop[2:]), wavelengths, table / scale)
    whole = sensor.crop[2:] == sensor.resolution
    return replace(camera, sensor=replace(sensor, crop=None) if whole else sensor, beyond=beyond)


def _wavelengths(own: np.ndarray, asked: Bands, spacing: float) -> np.ndarray:
    """A range alone is divided about as finely as the filters' own bands, and a count alone spans those."""
    if asked.wavelengths is not None:
        return asked.wavelengths
    if asked.span is None and asked.count is None:
        return own
    first, last = own[[0, -1]] if asked.span is None else asked.span
    return np.linspace(first, last, asked.count or max(round((last - first) / (spacing or 1)), 1) + 1).round(3)


def _range(ranges: list[Range], name: str | None) -> Range:
    """The one with this name, or with these numbers in its name."""
    labels = [found[0] if (found := re.search(r"\d+-\d+", one.name)) else one.name for one in ranges]
    if len(set(labels)) < len(labels):
        labels = [one.name for one in ranges]
    if name is None and len(ranges) == 1:
        return ranges[0]
    wanted = re.sub(r"\s|nm$", "", (name or "").lower())
    for label, one in zip(labels, ranges, strict=True):
        if wanted and wanted in (label.lower(), one.name.lower().replace(" ", "")):
            return one
    spans = [f"bands from {one.bands[0]:.0f} to {one.bands[-1]:.0f} nm" for one in ranges]
    if len(ranges) == 1:
        raise SnapcubeError(f"has a single range, with {spans[0]}; leave --range out, or choose with --wavelengths")
    choices = " or ".join(f"--range {label} ({span})" for label, span in zip(labels, spans, strict=True))
    fault = f"has no range {name}" if name else f"has {len(ranges)} ranges"
    raise SnapcubeError(f"{fault}; choose the one whose filters are on the camera: {choices}")


def _peaks(text: str) -> np.ndarray:
    """In nm, and NaN for a panchromatic filter."""
    words = [word.removesuffix("nm") for word in re.split(r"[\s,;]+", text.lower().strip("[] ,;")) if word != "nm"]
    if not all(word in _PANCHROMATIC or re.fullmatch(r"\d+\.?\d*", word) for word in words):
        raise SnapcubeError(f"--peaks must look like 460,469,475,484, row by row through a cell, not {text:.60}")
    peaks = np.array(["nan" if word in _PANCHROMATIC else word for word in words], float)
    if (known := ~np.isnan(peaks)).any():
        peaks[known] = nanometres(peaks[known])
    return peaks
