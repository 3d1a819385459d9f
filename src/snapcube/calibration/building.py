"""New cameras: from a photograph of the mask, from measured filters, or generated."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from snapcube.calibration.bands import Bands
from snapcube.calibration.lasers import Dispersion, position_of
from snapcube.calibration.photograph import Photograph
from snapcube.camera import Camera
from snapcube.camera.file import filter_layout
from snapcube.camera.generated import DEFAULT_BANDS, DEFAULT_SPAN, DEFAULT_STEP, generated_camera
from snapcube.camera.sensor import Sensor, read_mean_frame
from snapcube.camera.validation import band_count, checked_array
from snapcube.curves import read_filters, read_numbers
from snapcube.errors import SnapcubeError
from snapcube.files.stored import naming, shape_text

_SMALLEST_STEP = 0.05


def from_lasers(
    photo: Photograph, lasers: Mapping[float, Path], bands: Bands, step: float | None
) -> tuple[Camera, Dispersion]:
    """A CASSI camera whose shifts, direction and crop take the mask to where each laser line's frame shows it."""
    lines, shapes = {}, set()
    for wavelength, path in lasers.items():
        frame = read_mean_frame(path)
        shapes.add(frame.shape)
        with naming(path):
            if len(shapes) > 1:
                raise SnapcubeError("differs in size from the other laser frames")
            lines[wavelength] = position_of(photo.mask[..., 0], _sensor_for(photo, frame.shape).develop(frame)[0])
    dispersion = Dispersion.fit(lines)
    if bands.wavelengths is None and bands.span is None:
        bands = Bands.parse(f"{min(lasers)}-{max(lasers)}", bands.count)
    camera, corner = _dispersed(photo.mask, dispersion, bands, step)
    return _on_sensor(camera, _sensor_for(photo, frame.shape), frame.shape, corner), dispersion


def from_step(photo: Photograph, bands: Bands, step: float | None, direction: str) -> Camera:
    """A CASSI camera. The photograph is of the mask alone, or of the whole sensor at the first band's wavelength."""
    if step is None:
        raise SnapcubeError("a photograph of a mask needs the prism's step, or frames of laser lines")
    camera = Camera.cassi(photo.mask, step, bands.settled().wavelengths, bands.count, direction=direction)
    if photo.mask.shape[:2] == photo.shape:
        return with_sensor(camera, _sensor_for(photo, camera.snapshot_shape))
    return _on_sensor(camera, photo.sensor, photo.shape, photo.corner)


def from_sweep(photo: Photograph, bands: Bands) -> Camera:
    """A filter array, measured pixel by pixel."""
    if photo.mask.shape[2] == 1:
        raise SnapcubeError("a sweep is a stack of one frame per band, not a single frame")
    count = band_count(bands.count, sweep=photo.mask[0, 0])
    camera = Camera.filter_array(photo.mask, bands.settled(count).wavelengths)
    return _on_sensor(camera, photo.sensor, photo.shape, photo.corner)


def with_sensor(camera: Camera, sensor: Sensor) -> Camera:
    """Raises unless the sensor's crop and maps fit the camera's snapshots."""
    camera, dark = replace(camera, sensor=sensor), 0 if sensor.dark is None else sensor.dark
    camera.develop(np.full(sensor.crop[2:] if sensor.crop else camera.snapshot_shape, np.median(dark), np.float32))
    return camera


def from_filters(table: Path, layout: str, size: tuple[int, ...] | None, bands: Bands, span: Bands) -> Camera:
    """A filter array. `layout` is a cell such as `4x4`, filled row by row, or the path of a map of filter numbers."""
    filters, wavelengths = read_filters(table, bands.settled().wavelengths, bands.count, span.span)
    if filters.max() > 1:  # percent, or arbitrary units
        filters = filters / filters.max()
    if not re.fullmatch(r"\d+ ?x ?\d+", layout, re.IGNORECASE):
        numbers = checked_array(layout, read_numbers(Path(layout)).values, (2,))
        return Camera.filter_array(filter_layout(numbers, len(filters), size), wavelengths, filters)
    rows, columns = map(int, re.findall(r"\d+", layout))
    if rows * columns != len(filters):
        raise SnapcubeError(f"{table}: has {len(filters)} filters, but a {layout} cell holds {rows * columns}")
    if size is None:
        raise SnapcubeError("a repeating cell needs the size of the sensor")
    numbers = filter_layout(np.arange(len(filters)).reshape(rows, columns), len(filters), size)
    return Camera.filter_array(numbers, wavelengths, filters)


def generated(design: str, size: tuple[int, ...], bands: Bands, step: float, direction: str, seed: int) -> Camera:
    """A camera for simulations."""
    wavelengths = bands.wavelengths
    if wavelengths is None:
        first, last = DEFAULT_SPAN if bands.span is None else bands.span
        wavelengths = np.linspace(first, last, bands.count or DEFAULT_BANDS).round(3)
    return generated_camera(design, size, wavelengths, step, direction, seed)


def _dispersed(mask: np.ndarray, dispersion: Dispersion, bands: Bands, step: float | None) -> tuple[Camera, np.ndarray]:
    """A CASSI camera with this dispersion, and the sensor's row and column at which its snapshots start.

    Given only a range, the bands are put a step apart, so their shifts are regular and their wavelengths are not.
    """
    from scipy.ndimage import shift

    if bands.span is not None:
        step = DEFAULT_STEP if step is None else abs(step)
        if not _SMALLEST_STEP <= step < np.inf:
            raise SnapcubeError(f"the step must be at least {_SMALLEST_STEP} pixels, not {step:g}")
        wavelengths = dispersion.wavelengths_at_step(bands.span, step)
    elif bands.wavelengths is None or step is not None:
        raise SnapcubeError("with laser lines, give a range of wavelengths with a step or a band count, or list them")
    else:
        wavelengths = bands.wavelengths
    along = dispersion.along(wavelengths)
    forwards = along[-1] > along[0]
    direction = (("up", "down"), ("left", "right"))[dispersion.axis][int(forwards)]
    start = np.array([dispersion.across] * 2)
    start[dispersion.axis] = along[0]
    corner = np.rint(start).astype(int)
    if np.abs(start - corner).max() > 0.05:
        mask = shift(mask[..., 0], start - corner, mode="nearest").clip(0, 1)
    shifts = np.abs(along - along[0]).round(3) if step is None else None
    camera = Camera.cassi(mask, step, wavelengths.round(2), shifts=shifts, direction=direction)
    return camera, corner


def _on_sensor(camera: Camera, sensor: Sensor, shape: tuple[int, ...], corner: tuple[int, ...] | np.ndarray) -> Camera:
    """The camera behind a sensor of this shape, on which the first band's mask has its top left corner as given."""
    top, left = np.subtract(corner, camera.spread * np.array([camera.direction == "up", camera.direction == "left"]))
    rows, columns = camera.snapshot_shape
    if min(top, left) < 0 or top + rows > shape[0] or left + columns > shape[1]:
        raise SnapcubeError(
            f"the dispersed mask, {rows} x {columns} at row {top}, column {left}, runs off the sensor's "
            f"{shape_text(shape)} pixels; choose fewer bands, or a smaller region of the photograph"
        )
    return with_sensor(camera, replace(sensor, crop=None if shape == (rows, columns) else (top, left, rows, columns)))


def _sensor_for(photo: Photograph, shape: tuple[int, ...]) -> Sensor:
    """A dark frame that was cut out with the photograph does not serve for frames of another size."""
    cut_out = np.asarray(photo.sensor.dark).ndim and shape != photo.shape
    return replace(photo.sensor, dark=None) if cut_out else photo.sensor
