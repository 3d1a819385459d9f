"""MATLAB's .mat: up to v7 through SciPy, and v7.3, which is HDF5 with every axis reversed."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from snapcube.files.atomic import atomic_path
from snapcube.files.planes import write_planes
from snapcube.files.stored import NUMERIC_KINDS, Contents, Stored, variables

MAX_V5_BYTES = 2**29  # the format ends at 2 GiB, but SciPy copies the whole array to read it
_NUMERIC_CLASSES = ("double", "single", "logical", "int", "uint")
_INT8, _INT32, _UINT32, _SINGLE, _MATRIX, _SINGLE_CLASS = 1, 5, 6, 7, 14, 7  # codes in v5
_V73_TEXT = b"MATLAB 7.3 MAT-file"
_V73_HEADER = _V73_TEXT.ljust(116) + bytes(8) + b"\x00\x02IM"  # text, subsystem offset, version, byte order


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    with path.open("rb") as file:
        if file.read(len(_V73_TEXT)).startswith((_V73_TEXT, b"\x89HDF")):
            from snapcube.files import hdf5

            with hdf5.contents(path, matlab=True) as found:
                yield found
            return

        from scipy.io import loadmat

        @cache  # the cubes of a stack share one load
        def load(name: str, matlab_class: str) -> np.ndarray:
            array = loadmat(file, variable_names=[name])[name]
            array = array if isinstance(array, np.ndarray) else array.toarray()
            packed = array.dtype == np.uint8 and matlab_class != "uint8"  # MATLAB packs small whole numbers
            return array.astype(np.float32) if packed else array

        found = {}
        for name, shape, matlab_class in _variables(file):
            if matlab_class.startswith(_NUMERIC_CLASSES) and not name.startswith("__"):
                found[name] = Stored(shape, partial(load, name, matlab_class))
            elif matlab_class == "struct" and shape == (1, 1):
                found |= _fields(name, load(name, matlab_class))
        yield found


def _variables(file: IO[bytes]) -> list[tuple[str, tuple[int, ...], str]]:
    from scipy.io.matlab import varmats_from_mat, whosmat

    try:
        return whosmat(file)
    except TypeError:  # it trips over objects such as strings and tables, which have no shape and are called None
        return [whosmat(part)[0] for name, part in varmats_from_mat(file) if name != "None"]


def _fields(name: str, value: object) -> Iterator[tuple[str, Stored]]:
    """The numeric arrays in a struct, named by their path as in v7.3."""
    if type(value) is not np.ndarray:
        return
    if value.dtype.kind in NUMERIC_KINDS:
        yield name, Stored(value.shape, lambda: value, spare=True)
    elif value.size == 1:
        for field in value.dtype.names or ():
            yield from _fields(f"{name}/{field}", value[field].item())


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    write_version = _write_v5 if array.nbytes <= MAX_V5_BYTES else _write_v73
    with atomic_path(path) as temporary:
        write_version(temporary, variables(name, array, wavelengths))


def _write_v5(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """SciPy takes eight times as long to reorder a cube, so the first array is written here.

    That is a matrix element with four parts: its class, its shape, its name and its values, each padded to 8 bytes.
    """
    from scipy.io import savemat

    def tag(kind: int, size: int) -> bytes:
        return struct.pack("<II", kind, size)

    def part(kind: int, data: bytes) -> bytes:
        return tag(kind, len(data)) + data + bytes(-len(data) % 8)

    (name, array), *others = arrays.items()
    head = part(_UINT32, struct.pack("<II", _SINGLE_CLASS, 0)) + part(_INT32, np.array(array.shape, "<i4").tobytes())
    head += part(_INT8, name.encode()) + tag(_SINGLE, array.nbytes)
    padding = bytes(-array.nbytes % 8)
    with path.open("wb") as file:
        savemat(file, {})
        file.write(tag(_MATRIX, len(head) + array.nbytes + len(padding)) + head)
        write_planes(file, np.atleast_3d(array).T)
        file.write(padding)
        savemat(file, dict(others))


def _write_v73(path: Path, arrays: dict[str, np.ndarray]) -> None:
    from snapcube.files.hdf5 import add_dataset, create

    with create(path, userblock_size=512) as file:
        for name, array in arrays.items():
            dataset = add_dataset(file, name, np.atleast_2d(array).T)
            dataset.attrs["MATLAB_class"] = np.bytes_("single" if array.dtype == np.float32 else "double")
    with path.open("r+b") as raw:
        raw.write(_V73_HEADER)
