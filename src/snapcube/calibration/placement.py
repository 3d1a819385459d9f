"""Where a mask really lies, and the camera that has it there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapcube.calibration.patches import Sampler
from snapcube.camera import Camera
from snapcube.camera.masks import repeating_cell
from snapcube.files.stored import check_size

_STRIP = 64  # rows resampled at once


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
    """A camera's mask, continued past its edges: by repeating it if it is a mosaic or `wraps`, else by its mean."""

    def __init__(self, camera: Camera, wraps: bool = False) -> None:
        self.camera = camera
        self._mask = camera.turned(camera.mask)
        cell = repeating_cell(self._mask)
        self._repeats = wraps or cell is not None
        self._cell = self._mask if cell is None else cell
        self._mean = camera.transmission(self._mask[:256, :256]).mean((0, 1))

    def sampler(self, placement: Placement) -> Sampler:
        """Transmissions once the mask has moved. A pixel averages the parts of the mask that cover it."""

        def sample(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            down, right = placement.moves(self.camera, rows, columns)
            return sum(  # type: ignore[return-value]
                self._at(rows - whole_down, columns - whole_right) * (row_share * column_share)[..., None]
                for whole_down, row_share in _straddled(down)
                for whole_right, column_share in _straddled(right)
            )

        return sample

    def placed(self, placement: Placement, sample: Sampler | None = None) -> Camera:
        """The camera with its mask moved, for frames of the same size. `sample` replaces the usual interpolation."""
        camera, (rows, columns) = placement.stretched(self.camera), self._pixels(placement)
        down, right = placement.moves(camera, rows, columns)
        if sample is None and camera.filters is not None and not ((down % 1).any() or (right % 1).any()):
            return self._renumbered(rows - int(down), columns - int(right))
        check_size(camera.cube_shape)
        sample = sample or self.sampler(placement)
        mask = np.concatenate([sample(rows[top : top + _STRIP], columns) for top in range(0, len(rows), _STRIP)])
        return replace(camera, mask=camera.unturned(mask.clip(0, 2)), filters=None)

    def unknown_share(self, placement: Placement) -> np.ndarray:
        """How much of each pixel of the placed, turned mask comes from beyond the edges."""
        rows, columns = self._pixels(placement)
        down, right = placement.moves(self.camera, rows, columns)
        return self._unknown(rows - down, columns - right)

    def _pixels(self, placement: Placement) -> tuple[np.ndarray, np.ndarray]:
        height, width = self._mask.shape[:2]
        return np.arange(height)[:, None], np.arange(
            width + self.camera.spread - placement.stretched(self.camera).spread
        )

    def _entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._cell[rows % self._cell.shape[0], columns % self._cell.shape[1]]

    def _unknown(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        beyond = np.maximum(_beyond(rows, self._mask.shape[0]), _beyond(columns, self._mask.shape[1]))
        return beyond * (not self._repeats)

    def _at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = self.camera.transmission(self._entries(rows, columns))
        values[self._unknown(rows, columns) > 0] = self._mean
        return values

    def _renumbered(self, rows: np.ndarray, columns: np.ndarray) -> Camera:
        """A move by whole pixels keeps a table of filters, and adds their mean to it for where the mask is unknown."""
        filters, unknown = np.asarray(self.camera.filters), self._unknown(rows, columns) > 0
        numbers = np.where(unknown, np.int32(len(filters)), self._entries(rows, columns))
        return replace(
            self.camera, mask=numbers, filters=np.vstack([filters, self._mean]) if unknown.any() else filters
        )


def _straddled(move: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The whole moves on either side of this one, each with its share."""
    whole, part = np.floor(move).astype(int), np.asarray(move % 1, np.float32)
    return [(whole, 1 - part), (whole + 1, part)] if part.any() else [(whole, 1 - part)]


def _beyond(positions: np.ndarray, length: int) -> np.ndarray:
    """How much of a pixel at each position lies outside the mask."""
    return np.maximum(-positions, positions - (length - 1)).clip(0, 1)
