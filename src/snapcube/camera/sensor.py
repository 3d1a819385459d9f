"""From the sensor's raw frame to the snapshot that the physics describes."""

from dataclasses import dataclass

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.stored import finite_float32, shape_text


@dataclass(frozen=True, eq=False)
class Sensor:
    """Corrections to raw frames. There are none by default."""

    def develop(self, raw: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray | None]:
        """The float32 snapshot, and each pixel's weight (0 or 1) or None if all are good."""
        if raw.shape != shape:
            raise SnapcubeError(f"the snapshot is {shape_text(raw.shape)}, but the camera's are {shape_text(shape)}")
        return finite_float32(raw), None
