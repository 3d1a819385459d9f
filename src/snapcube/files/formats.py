"""Which module serves which extension.

Each has `contents(path)`, a context manager that lists the file's arrays from its header,
and `write(path, name, array, wavelengths)`.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from snapcube.errors import SnapcubeError
from snapcube.files import envi, raw
from snapcube.files.stored import Contents, naming, parsing

PICTURE_SUFFIXES = (".png", ".bmp", ".pgm", ".jpg", ".jpeg")
TIFF_SUFFIXES = (".tif", ".tiff")
CUBE_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdr", *TIFF_SUFFIXES, ".exr")
FRAME_SUFFIXES = (*CUBE_SUFFIXES, *PICTURE_SUFFIXES)

_MODULES = {
    ".npy": "npy",
    ".npz": "npz",
    ".mat": "matlab",
    ".exr": "exr",
    **dict.fromkeys((".h5", ".hdf5"), "hdf5"),
    **dict.fromkeys((".hdr", *envi.DATA_SUFFIXES), "envi"),
    **dict.fromkeys(TIFF_SUFFIXES, "tiff"),
    **dict.fromkeys(PICTURE_SUFFIXES, "picture"),
    ".pgm": "pgm",
}


def split_key(source: str | Path) -> tuple[Path, str]:
    """Split `file.mat:key` into the path and the key, which is empty if none is given."""
    match = re.fullmatch(r"(.+\.\w+):([^:]+)", str(source))
    if match and Path(match[1]).suffix.lower() in _MODULES and not Path(source).exists():
        return Path(match[1]), match[2]
    return Path(source), ""


def format_of(path: Path) -> ModuleType:
    is_folder = path.is_dir() or not (path.suffix or path.exists())
    name = "folders" if is_folder else _MODULES.get(path.suffix.lower())
    if name is None and envi.header_of(path):
        return envi
    if name is None:
        fault = f"unknown extension {path.suffix}" if path.suffix else "has no extension"
        raise SnapcubeError(f"{fault}, and no ENVI header fits it; the known ones are {' '.join(FRAME_SUFFIXES)}")
    return import_module(f"snapcube.files.{name}")


@contextmanager
def open_contents(path: Path, label: str | None = None, shapes: raw.Shapes = ()) -> Iterator[Contents]:
    """List a file's arrays. Errors in the block start with `label`, by default the path.

    `shapes` are those that a frame with no header may have.
    """
    with naming(label or path), ExitStack() as stack:
        if path.stat().st_size == 0 and path.is_file():
            raise SnapcubeError("the file is empty")
        opening = raw.contents(path, shapes) if raw.is_raw(path) else format_of(path).contents(path)
        with parsing():
            contents = stack.enter_context(opening)
        yield contents
