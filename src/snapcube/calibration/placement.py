"""Where a mask really lies, and the camera that has it there."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from snapcube.camera import Camera
from snapcube.camera.masks import repeating_cell
from snapcube.camera.validation import MAX_TRANSMISSION
from snapcube.reconstruction.patches import Patches

_CORNER = 256  # pixels each way, which give the mask's mean
_STRIP = 64  # rows resampled at once


class Placement(NamedTuple):
    """How a turned mask and its dispersion differ from the camera's, in pixels."""

    down: float = 0
    right: float = 0
    rotation: float = 0  # clockwise about the mask's middle, at half the mask's longer side
    magnification: float = 0  # outwards, at the same distance
    stretch: float = 0  # added to the greatest shift, and in proportion to the others
    # The a of a kernel [a, 1 - 2a, a]. Interpolation blurs too, so without it a soft mask passes for a moved one.
    blur_down: float = 0
    blur_right: float = 0

    @property
    def is_whole(self) -> bool:
        """Whether the mask moves by whole pixels, and so needs no interpolation."""
        return not (self.down % 1 or self.right % 1 or self.rotation or self.magnification)

    def moves(self, camera: Camera, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far down and right the mask has moved at these pixels of the turned scene."""
        height, width = camera.turned(camera.mask).shape[:2]
        y = (rows - self.down - (height - 1) / 2) / radius(camera)
        x = (columns - self.right - (width - 1) / 2) / radius(camera)
        return (
            self.down + self.magnification * y + self.rotation * x,
            self.right + self.magnification * x - self.rotation * y,
        )

    def shifts(self, camera: Camera) -> np.ndarray:
        factor = 1 + self.stretch / max(camera.shifts) if self.stretch else 1
        return (factor * np.array(camera.shifts)).round(6)

    def unblurred(self) -> "Placement":
        return self._replace(blur_down=0, blur_right=0)


def radius(camera: Camera) -> float:
    return max(camera.mask.shape[:2]) / 2


class MovableMask:
    """A camera's turned mask. Past its edges a repeating mask goes on, and any other is taken to be its own mean."""

    def __init__(self, camera: Camera) -> None:
        self.camera, self._mask = camera, camera.turned(camera.mask)
        cell = repeating_cell(self._mask)
        self.repeats = cell is not None
        self._known = self._mask if cell is None else cell
        self._mean = camera.transmission(self._mask[:_CORNER, :_CORNER]).mean((0, 1))

    def behind(self, placement: Placement, patches: Patches) -> np.ndarray:
        """A `Sampler` of the moved mask, which is dark beyond the scene's ends."""
        wider = patches.widened(1)
        columns = wider.pixels[1][..., None]
        values = self._moved(placement, wider) * ((columns >= 0) & (columns < self._mask.shape[1]))
        return _blurred(_blurred(values, placement.blur_down, 1), placement.blur_right, 2)

    def placed(self, placement: Placement) -> Camera:
        """The camera with its mask moved, for frames of the same size."""
        camera = replace(self.camera, shifts=tuple(placement.shifts(self.camera)))
        height, width = len(self._mask), self._mask.shape[1] + self.camera.spread - camera.spread
        if (
            placement.is_whole and camera.filters is not None
        ):  # the table stays, with one more filter if the mean is needed
            rows, columns = np.ogrid[:height, :width]
            numbers, unknown = self._entries(rows - int(placement.down), columns - int(placement.right))
            filters = np.vstack([camera.filters, self._mean]) if unknown.any() else camera.filters
            numbers = np.where(unknown, np.int32(len(camera.filters)), numbers)
            return replace(camera, mask=camera.unturned(numbers), filters=filters)
        tops = np.arange(0, height, _STRIP)
        strips = Patches(tops, np.zeros_like(tops), _STRIP, width)
        mask = np.concatenate([self._moved(placement, strips[i : i + 1])[0] for i in range(len(tops))])[:height]
        return replace(camera, mask=camera.unturned(mask.clip(max=MAX_TRANSMISSION, out=mask)), filters=None)

    def _moved(self, placement: Placement, patches: Patches) -> np.ndarray:
        """Transmissions, by bilinear interpolation in the window of the mask that each patch comes from."""
        rows, columns = patches.pixels
        down, right = placement.moves(self.camera, rows, columns)
        y, x = rows - down, columns - right
        tops, lefts = (np.floor(source.min((1, 2))).astype(int) for source in (y, x))
        y, x = y - tops[:, None, None], x - lefts[:, None, None]
        height, width = math.ceil(y.max()) + 1, math.ceil(x.max()) + 1
        entries, unknown = self._entries(*Patches(tops, lefts, height, width).pixels)
        windows = self.camera.transmission(entries)
        windows[unknown] = self._mean
        if placement.is_whole:
            return windows
        grid = torch.from_numpy(np.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], 3, dtype=np.float32))
        moved = F.grid_sample(torch.from_numpy(windows).permute(0, 3, 1, 2), grid, align_corners=False)
        return moved.permute(0, 2, 3, 1).numpy()

    def _entries(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mask's entries at any pixels, and where they are unknown."""
        wrapped = rows % self._known.shape[0], columns % self._known.shape[1]
        return self._known[wrapped], ((rows != wrapped[0]) | (columns != wrapped[1])) & (not self.repeats)


def _blurred(values: np.ndarray, share: float, axis: int) -> np.ndarray:
    """With each pixel giving this share to both its neighbours along an axis, whose ends are dropped."""
    before, middle, after = (values[(slice(None),) * axis + (part,)] for part in np.s_[:-2, 1:-1, 2:])
    return middle + np.float32(share) * (before + after - 2 * middle) if share else middle
