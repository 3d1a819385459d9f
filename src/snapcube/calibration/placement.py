"""Where a mask really lies, and the camera that has it there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapcube.calibration.patches import Sampler
from snapcube.camera import Camera
from snapcube.camera.camera import as_batch
from snapcube.camera.masks import repeating_cell
from snapcube.files.stored import check_size
from snapcube.physics.optics import Optics

_STRIP = 64  # rows resampled at once
_UNKNOWN_SHARE = 0.15  # a frame's pixel is not trusted if more of its light comes through unknown mask


class Placement(NamedTuple):
    """How a turned mask and its dispersion differ from the camera's. Every field is in pixels."""

    down: float = 0
    right: float = 0
    turn: float = 0  # clockwise about the middle, at half the mask's longer side
    growth: float = 0  # outwards, at the same distance
    stretch: float = 0  # added to the greatest shift, and in proportion to the others

    def moves(self, camera: Camera, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far down and right the mask has moved at these pixels of the turned scene."""
        if not (self.turn or self.growth):
            return np.array(self.down), np.array(self.right)
        height, width = camera.turned(camera.mask).shape[:2]
        y, x = (rows - (height - 1) / 2) / radius(camera), (columns - (width - 1) / 2) / radius(camera)
        return self.down + self.growth * y + self.turn * x, self.right + self.growth * x - self.turn * y

    def stretched(self, camera: Camera) -> Camera:
        if not self.stretch:
            return camera
        return replace(camera, shifts=tuple(np.multiply(camera.shifts, 1 + self.stretch / max(camera.shifts))))


def radius(camera: Camera) -> float:
    return max(camera.mask.shape[:2]) / 2


def mean_step(camera: Camera) -> float:
    return max(camera.shifts) / max(camera.bands - 1, 1)


class MovableMask:
    """A camera's mask, continued past its edges so that it can be read anywhere."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self._mask = camera.turned(camera.mask)
        self._cell = repeating_cell(self._mask)

    def entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self._cell is not None:
            return self._cell[rows % self._cell.shape[0], columns % self._cell.shape[1]]
        return self._mask[rows.clip(0, self._mask.shape[0] - 1), columns.clip(0, self._mask.shape[1] - 1)]

    def sampler(self, placement: Placement) -> Sampler:
        """Transmissions once the mask has moved. A pixel averages the parts of the mask that cover it."""

        def sample(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            down, right = placement.moves(self.camera, rows, columns)
            return sum(  # type: ignore[return-value]
                self.camera.transmission(self.entries(rows - whole_down, columns - whole_right))
                * (row_share * column_share)[..., None]
                for whole_down, row_share in _straddled(down)
                for whole_right, column_share in _straddled(right)
            )

        return sample

    def placed(self, placement: Placement, sample: Sampler | None = None) -> Camera:
        """The camera with its mask moved, for frames of the same size. `sample` replaces the usual interpolation.

        Nobody knows the mask that moves in from beyond the edge, so the pixels behind it are marked bad.
        """
        camera = self.camera
        stretched = placement.stretched(camera)
        height, width = self._mask.shape[:2]
        rows, columns = np.arange(height)[:, None], np.arange(width + camera.spread - stretched.spread)
        down, right = placement.moves(camera, rows, columns)
        if not ((down % 1).any() or (right % 1).any()):
            mask, filters = self.entries(rows - down.astype(int), columns - right.astype(int)), camera.filters
        else:
            check_size(camera.cube_shape)
            sample = sample or self.sampler(placement)
            mask = np.concatenate([sample(rows[top : top + _STRIP], columns) for top in range(0, height, _STRIP)])
            mask, filters = mask.clip(0, 2), None
            stretched = replace(stretched, sensitivity=None)  # it is now part of the mask
        unknown = np.maximum(_beyond(rows - down, height), _beyond(columns - right, width))
        if self._cell is not None or not unknown.any():
            return replace(stretched, mask=camera.unturned(mask), filters=filters)
        if camera.kind == "cassi":
            mask[unknown == 1] = mask.mean((0, 1))
        moved = replace(stretched, mask=camera.unturned(mask), filters=filters)
        return _distrusting(moved, unknown)


def _straddled(move: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The whole moves on either side of this one, each with its share."""
    whole, part = np.floor(move).astype(int), np.asarray(move % 1, np.float32)
    return [(whole, 1 - part), (whole + 1, part)] if part.any() else [(whole, 1 - part)]


def _beyond(positions: np.ndarray, length: int) -> np.ndarray:
    """How much of a pixel at each position lies outside the mask."""
    return np.maximum(-positions, positions - (length - 1)).clip(0, 1)


def _distrusting(camera: Camera, unknown: np.ndarray) -> Camera:
    """The camera with more bad pixels: those lit largely through unknown parts of its turned mask."""
    shifts = camera.shifts if camera.spread else (0.0,)
    planes = as_batch(unknown).expand(-1, len(shifts), -1, -1)
    share = Optics(planes, shifts).disperse(planes)[0, 0].numpy() / len(shifts)
    bad, sensor = camera.unturned(share > _UNKNOWN_SHARE), camera.sensor
    if sensor.bad_pixels is not None:
        bad = bad | sensor.cut(sensor.bad_pixels, "the map of bad pixels")
    return replace(camera, sensor=replace(sensor, bad_pixels=bad)) if bad.any() else camera
