"""Finding the level at which a sensor clips."""

from collections.abc import Sequence

import numpy as np

from snapcube.camera.sensor import Sensor

_TOLERATED = 0.001  # of the pixels
_FEWEST = 16


def clipping_level(sensor: Sensor, frames: Sequence[np.ndarray]) -> tuple[float, float] | None:
    """The level and the share of pixels at it, if they pile up at a frame's greatest value and are still trusted."""
    found = []
    for frame in frames:
        _, weight = sensor.develop(np.asarray(frame))
        raw = sensor.cut(np.asarray(frame), "the frame")
        values, counts = np.unique(raw if weight is None else raw[weight > 0], return_counts=True)
        piled = len(counts) > 1 and counts[-1] > 4 * counts[-9:-1].max()  # an even scene repeats all its values
        if piled and counts[-1] > max(_TOLERATED * raw.size, _FEWEST):
            found.append((float(values[-1]), float(counts[-1] / raw.size)))
    return min(found, default=None)
