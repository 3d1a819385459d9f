"""Where a mask really lies, and the camera that has it there."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from snapcube.camera import Camera
from snapcube.camera.masks import repeating_cell
from snapcube.reconstruction.patches import Sampler

LEAST_UNKNOWN = 0.35  # of a pixel: with less, it counts as known
_STRIP = 64  # rows resampled at once

# What lies past a mask's edges: its mean, itself again, its last pixel, its reflection, or no light.
# "cut" also darkens the pixels that lie only partly outside.
Edge = Literal["unknown", "wrap", "repeat", "mirror", "dark", "cut"]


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
    """A camera's turned mask, continued past its edges. A mosaic always wraps."""

    def __init__(self, camera: Camera, edge: Edge = "unknown") -> None:
        self.camera = camera
        self._mask = camera.turned(camera.mask)
        cell = repeating_cell(self._mask)
        self.edge: Edge = edge if cell is None else "wrap"
        self.shape = self._mask.shape[:2]
        self.periods = self.shape if cell is None else cell.shape[:2]
        self.fill = camera.transmission(self._mask[:256, :256]).mean((0, 1)) * (self.edge not in ("dark", "cut"))

    def sources(self, positions: np.ndarray, axis: int) -> np.ndarray:
        """The pixels of the file that continue it to these positions."""
        length = self.shape[axis]
        if self.edge == "wrap":
            return np.where(beyond(positions, length), positions % self.periods[axis], positions)
        if self.edge == "mirror":
            positions = np.minimum(positions % (2 * length), (-1 - positions) % (2 * length))
        return positions.clip(0, length - 1)

    def filled(self, positions: np.ndarray, axis: int) -> np.ndarray:
        """How much of a pixel at each position is `fill`."""
        return beyond(positions, self.shape[axis]) * (self.edge in ("unknown", "dark", "cut"))

    def sampler(self, placement: Placement) -> Sampler:
        """Transmissions once the mask has moved. A pixel averages the parts of the mask that cover it."""

        def sample(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            down, right = placement.moves(self.camera, rows, columns)
            values = sum(
                self._at(rows - whole_down, columns - whole_right) * (row_share * column_share)[..., None]
                for whole_down, row_share in _straddled(down)
                for whole_right, column_share in _straddled(right)
            )
            lit = self._filled(rows - down, columns - right)[..., None] == 0 if self.edge == "cut" else True
            return values * lit  # type: ignore[return-value]

        return sample

    def placed(self, placement: Placement) -> tuple[Camera, np.ndarray]:
        """The camera with its mask moved, for frames of the same size, and how much of each turned pixel is unknown."""
        camera = placement.stretched(self.camera)
        rows, columns = np.arange(self.shape[0])[:, None], np.arange(self.shape[1] + self.camera.spread - camera.spread)
        down, right = placement.moves(self.camera, rows, columns)
        unknown = self._filled(rows - down, columns - right) * (self.edge == "unknown")
        if camera.filters is not None and not ((down % 1).any() or (right % 1).any()):
            return self._renumbered(rows - int(down), columns - int(right)), unknown
        sample = self.sampler(placement)
        mask = np.concatenate([sample(rows[top : top + _STRIP], columns) for top in range(0, len(rows), _STRIP)])
        return replace(camera, mask=camera.unturned(mask.clip(0, 2)), filters=None), unknown

    def _entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._mask[self.sources(rows, 0), self.sources(columns, 1)]

    def _filled(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.maximum(self.filled(rows, 0), self.filled(columns, 1))

    def _at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = self.camera.transmission(self._entries(rows, columns))
        values[self._filled(rows, columns) > 0] = self.fill
        return values

    def _renumbered(self, rows: np.ndarray, columns: np.ndarray) -> Camera:
        """A move by whole pixels keeps a table of filters, and adds `fill` to it if that is needed."""
        filters, filled = np.asarray(self.camera.filters), self._filled(rows, columns) > 0
        numbers = np.where(filled, np.int32(len(filters)), self._entries(rows, columns))
        return replace(self.camera, mask=numbers, filters=np.vstack([filters, self.fill]) if filled.any() else filters)


def _straddled(move: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The whole moves on either side of this one, each with its share."""
    whole, part = np.floor(move).astype(int), np.asarray(move % 1, np.float32)
    return [(whole, 1 - part), (whole + 1, part)] if part.any() else [(whole, 1 - part)]


def beyond(positions: np.ndarray, length: int) -> np.ndarray:
    """How much of a pixel at each position lies outside the mask."""
    return np.maximum(-positions, positions - (length - 1)).clip(0, 1)
