"""Reading cubes: single ones, stacks, and folders of either."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.folders import band_files, entries
from snapcube.files.formats import CUBE_SUFFIXES, open_contents, split_key
from snapcube.files.layout import bands_last, choose
from snapcube.files.stored import Contents, Stored, finite_float32, naming

_PREVIEW_NAME = re.compile("rgb|preview|thumb", re.IGNORECASE)


class Spectra(NamedTuple):
    data: np.ndarray  # rows x columns x bands
    wavelengths: np.ndarray | None
    origin: str  # the file's extension and the array's name, as in .mat:img
    stored_as: np.dtype


def read_one(source: str | Path, bands: int | None) -> Spectra:
    """The one cube of a file or band folder. A key that ends in `[i]` picks from a stack."""
    path, key = split_key(source)
    picked = re.fullmatch(r"(.*)\[(\d+)\]", key)
    with open_contents(path) as contents:
        name = _choose(contents, picked[1] if picked else key)
        count = _count(contents[name])
        index = int(picked[2]) if picked else 0
        if index >= count or (count > 1 and not picked):
            raise SnapcubeError(f"holds {count} cubes; add :{name}[0] to :{name}[{count - 1}] to the file's name")
        return _read(path, contents, name, index, bands)


def read_all(source: str | Path, bands: int | None) -> Iterator[tuple[str, Spectra]]:
    """Every cube of a file or folder tree, with its name, in natural order."""
    path, key = split_key(source)
    if not path.is_dir():
        if key.endswith("]"):
            yield path.stem, read_one(source, bands)
        else:
            yield from _read_stack(path, key, path.stem, bands)
        return
    with naming(path):
        found = list(_cube_paths(path))
        if not found:
            raise SnapcubeError(f"holds no cubes: no folder of band images, and no 3-D {' '.join(CUBE_SUFFIXES)} file")
    for cube_path in found:
        *parents, last = cube_path.relative_to(path).parts or [path.resolve().name]
        parts = [*parents, last if cube_path.is_dir() else cube_path.stem]
        yield from _read_stack(cube_path, "", "/".join(dict.fromkeys(parts)), bands)  # CAVE nests x_ms/x_ms


def _cube_paths(folder: Path) -> Iterator[Path]:
    """The cubes below a folder. Masks, frames and previews are passed over; a damaged file is an error."""
    children = entries(folder)
    files = {child for child in children if child.suffix.lower() in CUBE_SUFFIXES and _holds_cubes(child)}
    if not files and band_files(folder):
        yield folder
    for child in children:
        if child in files:
            yield child
        elif child.is_dir():
            yield from _cube_paths(child)


def _holds_cubes(path: Path) -> bool:
    if path.is_dir():
        return False
    with open_contents(path, path.name) as contents:
        return any(
            _fits(stored) and not _is_mask(name) and not _is_preview(f"{path.stem}:{name}", stored)
            for name, stored in contents.items()
        )


def _is_mask(name: str) -> bool:
    return name.rpartition("/")[2].lower().startswith("mask")


def _is_preview(name: str, stored: Stored) -> bool:
    return stored.colour or (_has_three_channels(stored) and bool(_PREVIEW_NAME.search(name)))


def _has_three_channels(stored: Stored) -> bool:
    return len(stored.shape) == 3 and 3 in stored.shape[::2]


def _read_stack(path: Path, key: str, label: str, bands: int | None) -> Iterator[tuple[str, Spectra]]:
    with open_contents(path) as contents:
        name = _choose(contents, key)
        count = _count(contents[name])
        for index in range(count):
            yield label if count == 1 else f"{label}_{index}", _read(path, contents, name, index, bands)


def _choose(contents: Contents, key: str) -> str:
    """A mask or a colour picture beside a cube does not compete with it."""
    spare = {
        name: replace(stored, spare=True)
        for name, stored in contents.items()
        if _is_mask(name) or _has_three_channels(stored)
    }
    return choose(contents | spare, key, "a cube of rows x columns x bands", _fits)


def _fits(stored: Stored) -> bool:
    return len(stored.shape) in (3, 4)


def _count(stored: Stored) -> int:
    return stored.shape[0] if len(stored.shape) == 4 else 1


def _read(path: Path, contents: Contents, name: str, index: int, bands: int | None) -> Spectra:
    stored = contents[name]
    raw = stored.read(index if len(stored.shape) == 4 else None)
    data = finite_float32(raw)
    if stored.white:
        data /= stored.white
    return Spectra(*bands_last(contents, name, data, bands), f"{path.suffix.lower()}:{name}", raw.dtype)
