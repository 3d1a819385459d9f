"""ENVI: a text header beside raw data.

Spectral Python handles the header. NumPy handles the data, because `envi.open` insists on a byte order,
takes any interleave in mixed case for BSQ, and does not check the data file's length.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from spectral.io import envi

from snapcube.errors import SnapcubeError
from snapcube.files.atomic import atomic_path
from snapcube.files.formats import ENVI_DATA_SUFFIXES
from snapcube.files.stored import Contents, Stored

_AXES_ON_DISK = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}  # of rows, columns, bands
_NANOMETRES_PER_UNIT = {"micrometers": 1e3, "micrometres": 1e3, "microns": 1e3, "um": 1e3, "µm": 1e3}
_NANOMETRES_PER_UNIT |= {"millimeters": 1e6, "mm": 1e6, "meters": 1e9, "m": 1e9, "angstroms": 0.1}
_NOT_LENGTHS = ("index", "wavenumber", "ghz", "mhz")


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    """`path` is the header or the data file."""
    if path.suffix.lower() == ".hdr":
        header_path, data_path = path, _beside(path, [*ENVI_DATA_SUFFIXES, ""], "data file")
    else:
        header_path, data_path = _beside(path, [".hdr", f"{path.suffix}.hdr"], "header"), path
    header = _read_header(header_path)
    layout = envi.gen_params(header)
    shape = (layout.nrows, layout.ncols, layout.nbands)
    axes = _AXES_ON_DISK[header["interleave"].lower()]

    def load() -> np.ndarray:
        needed, present = layout.offset + math.prod(shape) * np.dtype(layout.dtype).itemsize, data_path.stat().st_size
        if present < needed:
            raise SnapcubeError(f"{data_path.name} is truncated: it has {present} bytes, the header needs {needed}")
        data = np.fromfile(data_path, layout.dtype, math.prod(shape), offset=layout.offset)
        if "data ignore value" in header:
            ignored = float(header["data ignore value"])
            data[np.isnan(data) if math.isnan(ignored) else data == ignored] = 0
        if (factor := float(header.get("reflectance scale factor", 1))) != 1:
            data = data / np.float32(factor)
        return data.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))

    yield {"array": Stored(shape, load, band_axis=2), **_wavelengths(header, layout.nbands)}


def _beside(path: Path, suffixes: list[str], wanted: str) -> Path:
    for suffix in suffixes:
        for candidate in (path.with_suffix(suffix), path.with_suffix(suffix.upper())):
            if candidate.is_file():
                return candidate
    raise SnapcubeError(f"its ENVI {wanted} is missing: there is no {path.with_suffix(suffixes[0]).name} beside it")


def _read_header(path: Path) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # it warns that it lowers the case of keys
        header = {"byte order": "0", **envi.read_envi_header(str(path))}
    try:
        envi.check_compatibility(header)
    except envi.EnviException as error:
        raise SnapcubeError(str(error)) from error
    if header["interleave"].lower() not in _AXES_ON_DISK:
        raise SnapcubeError(f"interleave is {header['interleave']!r}; expected bsq, bil or bip")
    return header


def _wavelengths(header: dict[str, Any], bands: int) -> Contents:
    unit = header.get("wavelength units", "").lower()
    values = np.array([float(text) for text in np.atleast_1d(header.get("wavelength", [])) if text])
    if not values.size or unit in _NOT_LENGTHS:
        return {}
    if values.size != bands:
        raise SnapcubeError(f"the header lists {values.size} wavelengths for {bands} bands")
    if unit in _NANOMETRES_PER_UNIT:
        values = (values * _NANOMETRES_PER_UNIT[unit]).round(6)
    return {"wavelengths": Stored.of(values)}


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    """Little-endian BSQ in an .img file. The header appears last."""
    array = np.atleast_3d(array)
    header: dict[str, Any] = dict(zip(("lines", "samples", "bands"), array.shape, strict=True))
    header |= {"header offset": 0, "data type": envi.dtype_to_envi["f"], "interleave": "bsq", "byte order": 0}
    if wavelengths is not None:
        header |= {"wavelength units": "Nanometers", "wavelength": wavelengths.tolist()}
    with atomic_path(path) as header_path, atomic_path(path.with_suffix(".img")) as data_path:
        envi.write_envi_header(str(header_path), header)
        with data_path.open("wb") as file:
            file.writelines(np.ascontiguousarray(band, "<f4").data for band in np.moveaxis(array, 2, 0))
