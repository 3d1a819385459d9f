"""A mask from its photograph."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snapcube.camera.sensor import Sensor, read_mean_frame
from snapcube.errors import SnapcubeError
from snapcube.files import read_mask
from snapcube.files.stored import naming, shape_text

_CLEAR = 0.999  # the quantile taken for full transmission, which a few hot pixels do not move
_MOST_SATURATED = 0.01


@dataclass(frozen=True)
class Photograph:
    mask: np.ndarray  # rows x columns x (bands or 1) transmissions
    corner: tuple[int, ...]  # the mask's top left on the sensor
    shape: tuple[int, ...]  # the whole photograph's rows and columns
    sensor: Sensor

    @staticmethod
    def read(path: Path, flat: Path | None, region: tuple[int, ...] | None, sensor: Sensor) -> "Photograph":
        """From one raw frame, or the mean of a file's frames. `flat` is the same picture without the mask."""
        return Photograph._of(path, read_mean_frame(path), read_mean_frame(flat) if flat else None, region, sensor)

    @staticmethod
    def read_sweep(
        path: Path, flat: Path | None, region: tuple[int, ...] | None, sensor: Sensor, bands: int | None
    ) -> "Photograph":
        """From a stack of one raw frame per band."""
        return Photograph._of(path, read_mask(path, bands), read_mask(flat, bands) if flat else None, region, sensor)

    @staticmethod
    def _of(
        path: Path, photo: np.ndarray, flat: np.ndarray | None, region: tuple[int, ...] | None, sensor: Sensor
    ) -> "Photograph":
        with naming(path):
            mask, region = _mask_in(photo, sensor, flat, region)
        return Photograph(mask, region[:2], photo.shape[:2], sensor)


def _mask_in(
    photo: np.ndarray, sensor: Sensor, flat: np.ndarray | None, region: tuple[int, ...] | None
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Transmissions from raw counts, and the region of the sensor that they cover: by default, all that is lit."""
    light = _light(photo, sensor, "photograph")
    region = region or _lit_region(light.mean(2))
    cut = Sensor(crop=region).cut
    mask = cut(light, "the photograph")
    if sensor.saturation and (share := (cut(photo, "") >= sensor.saturation).mean()) > _MOST_SATURATED:
        raise SnapcubeError(f"{share:.0%} of the mask is saturated in the photograph; take it again with less light")
    if flat is not None:
        if flat.shape != photo.shape:
            raise SnapcubeError(
                f"the photograph is {shape_text(photo.shape)}, but the flat is {shape_text(flat.shape)}"
            )
        lamp = cut(_light(flat, sensor, "flat"), "the flat")
        mask = np.divide(mask, lamp, out=np.zeros_like(mask), where=lamp > 0.05 * lamp.mean((0, 1)).clip(0))
    clear = np.quantile(mask, _CLEAR)
    if clear <= 0:
        raise SnapcubeError("the mask's region is dark in the photograph")
    return (mask / clear).clip(0, 1), region


def _light(photo: np.ndarray, sensor: Sensor, name: str) -> np.ndarray:
    dark = np.asarray(0 if sensor.dark is None else sensor.dark, np.float32)
    if dark.ndim and dark.shape != photo.shape[:2]:
        raise SnapcubeError(f"the {name} is {shape_text(photo.shape)}, but the dark frame is {shape_text(dark.shape)}")
    light = np.atleast_3d(photo) - dark[..., None]
    if light.mean() <= 0.02 * np.abs(dark).mean():
        raise SnapcubeError(f"the {name} is no brighter than the dark frame")
    return light


def _lit_region(light: np.ndarray) -> tuple[int, ...]:
    rows, columns = (np.flatnonzero(means > 0.2 * means.max()) for means in (light.mean(1), light.mean(0)))
    return int(rows[0]), int(columns[0]), int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1
