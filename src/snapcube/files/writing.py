"""Writing frames, masks and cubes in the format that the extension names."""

import os
from pathlib import Path
from typing import Literal

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.envi import check_pair
from snapcube.files.formats import CUBE_SUFFIXES, format_of
from snapcube.files.stored import check_size, finite_float32, naming, shape_text

Kind = Literal["cube", "frame", "mask", "picture"]

_FOLDER = ""
_SUFFIXES = {
    "cube": (*CUBE_SUFFIXES, _FOLDER),
    "frame": (*CUBE_SUFFIXES, ".png"),
    "mask": (*CUBE_SUFFIXES, ".png"),
    "picture": CUBE_SUFFIXES,
}
_DIMENSIONS = {"cube": (3,), "frame": (2,), "mask": (2, 3), "picture": (3,)}


def check_writable(path: str | Path, kind: Kind | None = "cube") -> None:
    """Refuse an output that cannot be written, before any work is done. With `kind=None` any extension passes."""
    path = Path(path)
    with naming(path):
        if kind and path.suffix.lower() not in _SUFFIXES[kind]:
            choices = " ".join(filter(None, _SUFFIXES[kind]))
            raise SnapcubeError(f"cannot write a {kind} with this extension; use one of {choices}")
        band_folder = kind == "cube" and path.suffix == _FOLDER
        if band_folder and path.exists() and (path.is_file() or any(path.iterdir())):
            raise SnapcubeError("already exists; name a file with an extension, or a new folder for the band images")
        if path.is_dir() and not band_folder:
            raise SnapcubeError("is a folder; name a file")
        ancestor = next(folder for folder in path.absolute().parents if folder.exists())
        if not ancestor.is_dir():
            raise SnapcubeError(f"cannot be written: {ancestor} is not a folder")
        if not os.access(ancestor, os.W_OK | os.X_OK):
            raise SnapcubeError(f"cannot be written: no permission to write in {ancestor}")
    if path.suffix.lower() == ".hdr":
        check_pair(path)


def write_frame(path: str | Path, array: np.ndarray) -> None:
    """Save a 2-D frame with its values unchanged. PNG takes only whole numbers from 0 to 65535."""
    write_array(path, "frame", array)


def write_mask(path: str | Path, array: np.ndarray) -> None:
    """Save a mask, rows x columns or rows x columns x bands, with its values unchanged."""
    write_array(path, "mask", array)


def write_picture(path: str | Path, array: np.ndarray) -> None:
    """Save a picture, rows x columns x channels, with its values unchanged."""
    write_array(path, "picture", array)


def write_array(path: str | Path, kind: Kind, array: np.ndarray, wavelengths: np.ndarray | None = None) -> None:
    """Save atomically as float32, refusing what could not be read back. `kind` names the array in the file."""
    path, array = Path(path), np.asarray(array)
    check_writable(path, kind)
    with naming(path):
        if array.ndim not in _DIMENSIONS[kind] or not array.size:
            raise SnapcubeError(f"an array of {shape_text(array.shape)} is not a {kind}")
        check_size(array.shape)
        array = finite_float32(array)
    format_of(path).write(path, kind, array, wavelengths)
