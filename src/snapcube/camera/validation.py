"""What makes a camera valid, however it is built."""

from collections.abc import Collection
from typing import Any

import numpy as np

from snapcube.cube import as_array
from snapcube.errors import SnapcubeError
from snapcube.files.stored import NUMERIC_KINDS, finite_float32, naming, shape_text
from snapcube.physics.optics import Optics

MAX_BANDS = 1024
MAX_TRANSMISSION = 2  # a measured mask passes 1 here and there; one in counts goes far beyond
_SHAPES = ("a number", "a list of numbers", "a 2-D array", "a 3-D array")


def checked_word(name: str, word: str, choices: Collection[str]) -> str:
    if word not in choices:
        raise SnapcubeError(f"{name} must be one of {', '.join(choices)}, not {word!r}")
    return word


def checked_array(name: str, values: Any, dimensions: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """Finite real numbers with one of the given numbers of axes."""
    wanted = " or ".join(_SHAPES[count] for count in dimensions)
    try:
        array = as_array(values)
    except ValueError as error:
        raise SnapcubeError(f"{name} must be {wanted}, with rows of one length") from error
    if array.dtype.kind not in NUMERIC_KINDS:
        raise SnapcubeError(f"{name} must be {wanted}, and hold nothing but real numbers")
    if array.ndim not in dimensions or not array.size:
        raise SnapcubeError(f"{name} must be {wanted}, not {shape_text(array.shape) if array.size else 'empty'}")
    with naming(name):
        single = finite_float32(array)
    return single if dtype is np.float32 else array.astype(dtype)


def band_count(bands: int | None, **lists: np.ndarray | None) -> int:
    """The number of bands, on which `bands` and every list with an entry per band must agree."""
    counts = {name: len(values) for name, values in lists.items() if values is not None}
    counts |= {} if bands is None else {"bands": bands}
    if not counts:
        raise SnapcubeError("the number of bands is unknown; give wavelengths or bands")
    (name, count), *others = counts.items()
    for other, other_count in others:
        if other_count != count:
            raise SnapcubeError(f"the band counts differ: {count} in {name}, but {other_count} in {other}")
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_BANDS:
        raise SnapcubeError(f"a camera has from 1 to {MAX_BANDS} bands, not {count}")
    return count


def filter_map(values: Any, count: int) -> np.ndarray:
    """Each pixel's filter number, in the smallest type that holds it."""
    numbers = checked_array("with a table of filters, the mask", values, (2,))
    if numbers.min() < 0 or numbers.max() >= count or (numbers != np.rint(numbers)).any():
        raise SnapcubeError(
            f"with {count} filters the mask must hold whole numbers from 0 to {count - 1}, "
            f"but its values run from {numbers.min():g} to {numbers.max():g}"
        )
    return numbers.astype(np.min_scalar_type(count - 1))


def checked_shifts(values: Any, direction: str, physics: type[Optics]) -> np.ndarray:
    shifts = checked_array("shifts", values, (1,), float).round(6)  # lest 54.00000000001 cost a column
    if shifts.min() != 0:
        raise SnapcubeError(f"the least shift must be 0, not {shifts.min():g}")
    if not physics.disperses and (shifts.any() or direction != "right"):
        raise SnapcubeError(f"a {physics.kind} camera has no shifts and no direction")
    if physics.disperses and len(shifts) > 1 and not shifts.any():
        raise SnapcubeError("the step cannot be 0: without dispersion the bands cannot be told apart")
    return shifts + 0.0  # no negative zero


def checked_transmissions(name: str, values: Any, dimensions: int) -> np.ndarray:
    array = checked_array(name, values, (dimensions,))
    low, high = array.min(), array.max()
    if high <= 0:
        raise SnapcubeError(f"no light passes {name}: the greatest value is {high:g}")
    if high > MAX_TRANSMISSION or low < -high / 4:  # subtracting a dark frame leaves a little below 0
        raise SnapcubeError(f"{name} must hold transmissions from 0 to 1, not {low:g} to {high:g}")
    return array


def checked_beyond(values: Any, filters: np.ndarray | None, wavelengths: np.ndarray | None) -> np.ndarray:
    table = checked_array("beyond", values, (1, 2))
    if filters is None or wavelengths is None or (np.diff(wavelengths) < 0).any() or len(table) != len(filters) + 1:
        raise SnapcubeError(
            "beyond needs filters and rising wavelengths, and holds a row of nm and one for each filter"
        )
    table = table.reshape(len(table), -1)
    if (np.diff(table[0]) <= 0).any() or ((table[0] >= wavelengths[0]) & (table[0] <= wavelengths[-1])).any():
        raise SnapcubeError("the wavelengths in beyond must rise, and lie outside the camera's")
    return table


def positive_list(name: str, values: Any, dtype: type) -> np.ndarray | None:
    if values is None:
        return None
    array = checked_array(name, values, (1,), dtype)
    if array.min() <= 0:
        raise SnapcubeError(f"{name} must be above 0 in every band, not {array.min():g}")
    return array
