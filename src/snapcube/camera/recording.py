"""The camera that took a frame: behind a region of its sensor, with other corrections, or with more bands."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from snapcube.camera.camera import Camera
from snapcube.camera.sensor import MAPS, window_text
from snapcube.errors import SnapcubeError
from snapcube.files.record import Record
from snapcube.files.stored import shape_text


def as_recorded(camera: Camera, record: Record) -> Camera:
    """The camera for frames with this record."""
    camera = read_out(camera, record.region)
    if record.saturation is not None:
        own = camera.sensor.saturation
        level = record.saturation if own in (None, camera.sensor.full_scale) else min(own or 0, record.saturation)
        camera = with_corrections(camera, saturation=level, bit_depth=None)
    if record.dark_corrected:
        camera = with_corrections(camera, dark=None)
    return equalised(camera) if record.flat_fielded and camera.sensor.gain is None else camera


def read_out(camera: Camera, region: tuple[int, ...] | None) -> Camera:
    """The camera for frames of this region of its sensor. A filter array keeps the part of itself that lies there."""
    sensor = camera.sensor
    if region is None or sensor.resolution is None:
        return camera
    crop = sensor.crop or (0, 0, *sensor.resolution)
    start, end = (
        np.maximum(crop[:2], region[:2]),
        np.minimum(np.add(crop[:2], crop[2:]), np.add(region[:2], region[2:])),
    )
    seen = tuple(np.r_[start, end - start].tolist())
    if (np.add(region[:2], region[2:]) > sensor.resolution).any():
        raise SnapcubeError(f"{window_text(region)} runs off the sensor's {shape_text(sensor.resolution)} pixels")
    if min(seen[2:]) < 1 or (seen != crop and camera.physics.disperses):
        raise SnapcubeError(f"the frames cover {window_text(region)}, but the camera needs {window_text(crop)}")
    part = tuple(map(slice, start - crop[:2], end - crop[:2]))
    maps = {key: sensor.cut(values, MAPS[key])[part] for key in MAPS if np.ndim(values := getattr(sensor, key))}
    camera = with_corrections(camera, crop=seen, region=region, **maps)
    side = camera.side and camera.side.cropped(*start - crop[:2])
    return camera if seen == crop else replace(camera, mask=camera.mask[part], side=side)


def covered(camera: Camera, region: tuple[int, ...] | None) -> Camera:
    """The part of the camera that a dark or white frame of this region serves."""
    part = read_out(camera, region)
    return camera if part.cube_shape == camera.cube_shape else part


def with_corrections(camera: Camera, **changes: Any) -> Camera:
    """The same optics, still following a mask that is being learned, with these changes to the sensor."""
    changed = copy(camera)
    vars(changed).update(sensor=replace(camera.sensor, **changes))
    return changed


def with_dark(camera: Camera, dark: np.ndarray | float, record: Record) -> Camera:
    """The camera with another dark level or frame. It keeps only the part of the sensor that the frame covers."""
    if np.ndim(dark):
        own = read_out(camera, record.region)
        if (dark := own.sensor.cut(np.asarray(dark), MAPS["dark"])).shape != own.snapshot_shape:
            raise SnapcubeError(f"is {shape_text(dark.shape)}, but snapshots are {shape_text(own.snapshot_shape)}")
    return with_corrections(covered(camera, record.region), dark=dark)


def flat_fielded(camera: Camera) -> Camera:
    """The camera for frames that its own software has corrected with a dark and a white frame."""
    return with_corrections(equalised(camera), dark=None, gain=None, saturation=None, bit_depth=None)


def equalised(camera: Camera) -> Camera:
    """The filter array whose every pixel reads 1 where the scene is 1 in all bands."""
    if camera.physics.disperses:
        raise SnapcubeError(f"a {camera.kind} camera takes no flat-fielded frames, which have lost the mask's pattern")
    shares = (camera.mask if camera.filters is None else camera.filters).clip(0)
    gains = np.float32(1) if camera.sensitivity is None else camera.sensitivity
    sums = (shares * gains).sum(-1, keepdims=True).clip(np.finfo(np.float32).tiny)
    if camera.filters is None:
        return replace(camera, mask=shares * gains / sums, sensitivity=None)
    beyond = None if camera.beyond is None else np.vstack([camera.beyond[:1], camera.beyond[1:] / sums])
    return replace(camera, filters=shares * gains / sums, sensitivity=None, beyond=beyond)


def widened(camera: Camera) -> tuple[Camera, slice]:
    """The camera with bands of their own for the light `beyond` its range, and which bands were its own.

    The end bands of `filters` hold that light as well, as if spectra went on level.
    """
    if camera.beyond is None:
        return camera, slice(None)
    assert camera.filters is not None and camera.wavelengths is not None
    count = int((camera.beyond[0] < camera.wavelengths[0]).sum())
    below, above = np.split(camera.beyond, [count], 1)
    table = np.vstack([camera.wavelengths, camera.filters])
    table[1:, 0] -= below[1:].sum(1)
    table[1:, -1] -= above[1:].sum(1)
    table = np.hstack([below, table, above])
    gains = camera.sensitivity
    wide = replace(
        camera,
        filters=table[1:],
        wavelengths=table[0],
        shifts=(0,) * table.shape[1],
        sensitivity=None if gains is None else np.pad(gains, (count, above.shape[1]), "edge"),
        beyond=None,
        side=camera.side and camera.side.widened(count, above.shape[1]),
    )
    return wide, slice(count, count + camera.bands)
