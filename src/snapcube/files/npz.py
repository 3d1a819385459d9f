"""NumPy's .npz. Pickled objects are never loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import read_array

from snapcube.files.atomic import atomic_path
from snapcube.files.npy import numeric_shape
from snapcube.files.stored import Contents, Stored, variables


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    with ZipFile(path) as archive:

        @cache  # the cubes of a stack share one load
        def load(member: str) -> np.ndarray:
            with archive.open(member) as file:
                return read_array(file, allow_pickle=False)

        found = {}
        for member in archive.namelist():
            with archive.open(member) as file:
                if member.endswith(".npy") and (shape := numeric_shape(file)) is not None:
                    found[member.removesuffix(".npy")] = Stored(shape, partial(load, member))
        yield found


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **variables(name, array, wavelengths))  # type: ignore[arg-type]
