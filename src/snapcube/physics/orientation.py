"""Turning frames, masks and cubes so that light is dispersed to the right, which is all that methods know."""

from typing import TypeVar

import numpy as np
from torch import Tensor

Array = TypeVar("Array", np.ndarray, Tensor)

OPPOSITE = {"right": "left", "left": "right", "down": "up", "up": "down"}
VERTICAL = ("down", "up")
_BACKWARDS = ("left", "up")


def turned(array: Array, direction: str, rows: int = 0) -> Array:
    """`rows` is the axis of the rows, and the columns follow it. A NumPy array gives a view."""
    array = array.swapaxes(rows, rows + 1) if direction in VERTICAL else array
    return _flipped(array, rows + 1) if direction in _BACKWARDS else array


def unturned(array: Array, direction: str, rows: int = 0) -> Array:
    """The inverse of `turned`."""
    array = _flipped(array, rows + 1) if direction in _BACKWARDS else array
    return array.swapaxes(rows, rows + 1) if direction in VERTICAL else array


def _flipped(array: Array, axis: int) -> Array:
    return array.flip(axis) if isinstance(array, Tensor) else np.flip(array, axis)
