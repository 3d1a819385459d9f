"""The ways round that a camera file may have its mask and its prism."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from snapcube.camera import Camera
from snapcube.camera.mismatch import mismatch
from snapcube.errors import SnapcubeError

# Whether the mask is transposed, then its row and column order.
ORIENTATIONS = {
    (False, 1, 1): "",
    (False, -1, 1): "flipped top to bottom",
    (False, 1, -1): "flipped left to right",
    (False, -1, -1): "flipped both top to bottom and left to right",
    (True, 1, 1): "transposed",
    (True, -1, 1): "turned a quarter anticlockwise",
    (True, 1, -1): "turned a quarter clockwise",
    (True, -1, -1): "transposed and turned half round",
}
_OTHER_AXIS = {"right": "down", "left": "up", "down": "right", "up": "left"}


class Variant(NamedTuple):
    camera: Camera
    mistakes: tuple[str, ...]  # of the camera file, if this is the true camera

    def reversed(self) -> "Variant":
        shifts = tuple(max(self.camera.shifts) - shift for shift in self.camera.shifts)
        mistake = f"the prism moves the bands the opposite way to {self.camera.direction}"
        return Variant(replace(self.camera, shifts=shifts), (*self.mistakes, mistake))


def variants(camera: Camera, shape: tuple[int, ...]) -> list[Variant]:
    """Every way round that gives snapshots of this shape, the plainest first. The step changes only if it must."""
    directions = [camera.direction, _OTHER_AXIS[camera.direction]] if camera.spread else [camera.direction]
    for may_stretch, direction in product((False, True), directions):
        found = []
        for (transposed, row_order, column_order), description in ORIENTATIONS.items():
            mask = (camera.mask.swapaxes(0, 1) if transposed else camera.mask)[::row_order, ::column_order]
            down, across = np.subtract(shape, mask.shape[:2])
            spread, sideways = (down, across) if direction in ("down", "up") else (across, down)
            if sideways or not (spread == camera.spread or (may_stretch and spread > 0 and camera.spread)):
                continue
            factor = 1 if spread == camera.spread else spread / max(camera.shifts)
            shifts = tuple(shift * factor for shift in camera.shifts)
            mistakes = [f"the mask is {description}"] if description else []
            if direction != camera.direction:
                mistakes.append(f"the prism moves the bands {direction} or the opposite way, not {camera.direction}")
            found.append(Variant(replace(camera, mask=mask, shifts=shifts, direction=direction), tuple(mistakes)))
        if found:
            return found
    raise SnapcubeError(mismatch(camera, shape))
