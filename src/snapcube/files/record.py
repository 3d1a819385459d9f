"""What a frame's file says of how it was taken."""

from typing import Any, NamedTuple

import numpy as np


class Record(NamedTuple):
    """Any of it may be unknown."""

    region: tuple[int, ...] | None = None  # of the sensor: top, left, rows, columns
    saturation: float | None = None
    dark_corrected: bool = False
    flat_fielded: bool = False
    exposure: float | None = None  # ms
    gain: float | None = None  # the sensor's analogue gain
    eight_bit: bool = False


class Frame(np.ndarray):
    """A frame with its file's record. What is cut or computed from it has none."""

    record = Record()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __reduce__(self) -> tuple:
        return recorded, (np.asarray(self), self.record)


def recorded(values: np.ndarray, record: Record) -> np.ndarray:
    """The values as a `Frame`, if there is anything to record."""
    if record == Record():
        return values
    frame = values.view(Frame)
    frame.record = record
    return frame


def record_of(frame: object) -> Record:
    return frame.record if isinstance(frame, Frame) else Record()
