"""NumPy's .npy. Pickled objects are never loaded."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from snapcube.files.atomic import atomic_path
from snapcube.files.stored import NUMERIC_KINDS, Contents, Stored

# The format has no place for axis names, but readers stop at the end of the values. This follows those of a strip,
# whose shape alone would suggest that its bands come first.
_BANDS_LAST = b"rows x columns x bands"
_FEWEST_ROWS = 64  # of a cube that is not a strip


def numeric_shape(file: IO[bytes]) -> tuple[int, ...] | None:
    """The shape in an .npy header, or None if the array holds anything but real numbers."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape if dtype.kind in NUMERIC_KINDS else None


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    with path.open("rb") as file:
        shape = numeric_shape(file)
        file.seek(-len(_BANDS_LAST), os.SEEK_END)
        band_axis = 2 if file.read() == _BANDS_LAST else None

    def load_part(index: int) -> np.ndarray:
        return np.array(np.load(path, mmap_mode="r")[index])

    yield {} if shape is None else {"array": Stored(shape, lambda: np.load(path), load_part, band_axis)}


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    """Row by row, because `np.save` writes a strided view one value at a time."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        npy.write_array_header_1_0(file, {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape})
        file.writelines(np.ascontiguousarray(row).data for row in array)
        if array.ndim == 3 and len(array) < max(array.shape[2], _FEWEST_ROWS):
            file.write(_BANDS_LAST)
