"""HDF5, through h5py."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from snapcube.files.atomic import Sink, atomic_path
from snapcube.files.stored import NUMERIC_KINDS, Contents, Stored, calibrated, variables
from snapcube.files.wavelengths import ARRAY_NAME

_BLOCK_BYTES = 2**24


@contextmanager
def contents(path: Path, matlab: bool = False) -> Iterator[Contents]:
    """Datasets by their path in the file, and wavelengths kept as attributes."""
    found: Contents = {}

    def visit(name: str, node: h5py.HLObject) -> None:
        if isinstance(node, h5py.Dataset) and _is_numeric(node) and not name.startswith("#"):  # MATLAB's own groups
            found[name] = _stored(node, reverse=matlab or "MATLAB_class" in node.attrs)
        for attribute in node.attrs:
            if ARRAY_NAME.fullmatch(attribute) and np.asarray(node.attrs[attribute]).dtype.kind in NUMERIC_KINDS:
                found[f"{name}/{attribute}"] = Stored.of(node.attrs[attribute])

    with h5py.File(path, "r") as file:
        visit("", file)
        file.visititems(visit)
        yield found


def _is_numeric(dataset: h5py.Dataset) -> bool:
    """MATLAB keeps text, and the shapes of empty arrays, as integers."""
    disguised = dataset.attrs.get("MATLAB_class") == b"char" or "MATLAB_empty" in dataset.attrs
    return dataset.shape is not None and dataset.dtype.kind in NUMERIC_KINDS and not disguised


def _stored(dataset: h5py.Dataset, reverse: bool) -> Stored:
    def attribute(name: str, default: Any) -> Any:
        return np.ravel(dataset.attrs.get(name, default))[0]

    def load(where: Any = ...) -> np.ndarray:
        """With the attributes of netCDF's CF conventions applied."""
        no_data = attribute("_FillValue", attribute("missing_value", None))
        return calibrated(dataset[where], attribute("scale_factor", 1), attribute("add_offset", 0), no_data)

    if reverse:
        return Stored(dataset.shape[::-1], lambda: load().T, lambda index: load((..., index)).T)
    return Stored(dataset.shape, load, load)


@contextmanager
def create(path: Path, userblock_size: int | None = None) -> Iterator[h5py.File]:
    with Sink(path, "w+") as sink, h5py.File(sink, "w", userblock_size=userblock_size) as file:
        yield file


def add_dataset(file: h5py.File, name: str, array: np.ndarray) -> h5py.Dataset:
    """Write in blocks, because h5py would copy the whole of a strided view."""
    dataset = file.create_dataset(name, array.shape, array.dtype)
    step = max(1, _BLOCK_BYTES // array[0].nbytes)
    for start in range(0, len(array), step):
        dataset[start : start + step] = array[start : start + step]
    return dataset


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    with atomic_path(path) as temporary, create(temporary) as file:
        for key, values in variables(name, array, wavelengths).items():
            add_dataset(file, key, values)
