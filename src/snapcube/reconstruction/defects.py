"""Pixels that cannot be taken at their word: clipped ones are lower bounds, and dropped ones have no say."""

from typing import NamedTuple

import numpy as np

from snapcube.camera import Camera
from snapcube.physics.tensors import as_batch
from snapcube.reconstruction.clipping import clipping_level
from snapcube.reconstruction.outliers import outliers

_STRIP = 64  # rows


class Defects(NamedTuple):
    """Maps of a snapshot's pixels."""

    camera: Camera
    clipped: np.ndarray
    dropped: np.ndarray  # the camera's bad pixels, and isolated outliers

    @staticmethod
    def of(camera: Camera, raw: np.ndarray, snapshot: np.ndarray) -> "Defects":
        """`raw` is the frame, and `snapshot` the developed one."""
        sensor, dropped = camera.sensor, np.zeros(snapshot.shape, bool)
        raw = sensor.cut(raw, "the frame")
        if sensor.bad_pixels is not None:
            dropped |= sensor.cut(sensor.bad_pixels, "the map of bad pixels")
        known = camera.turned(dropped)  # a view
        known[outliers(camera.turned(snapshot), known, camera.physics.disperses)] = True
        level = min(clipping_level(raw, dropped), np.inf if sensor.saturation is None else sensor.saturation)
        return Defects(camera, (raw >= level) & ~dropped if level < np.inf else np.zeros_like(dropped), dropped)

    def weight(self) -> np.ndarray | None:
        """0 at each defect and 1 elsewhere, or None if there is none."""
        bad = self.clipped | self.dropped
        return (~bad).astype(np.float32) if bad.any() else None

    def affected(self) -> np.ndarray:
        """Rows x columns of the cube: the share of each pixel's bands that land on a defect."""
        flags, optics = as_batch(self.camera.turned(self.clipped | self.dropped)), self.camera.tile(slice(1), slice(1))
        shares = [optics.windows(strip)[0].mean(0).numpy() for strip in flags.split(_STRIP, 2)]
        return self.camera.unturned(np.concatenate(shares))
