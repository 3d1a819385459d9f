"""Which files an input is made of, and which an output replaces."""

from contextlib import suppress
from pathlib import Path

from snapcube.files import envi, raw
from snapcube.files.folders import WAVELENGTH_TABLE, entries
from snapcube.files.formats import FRAME_SUFFIXES, split_key


def files_of(source: str | Path) -> list[Path]:
    """The files that a source is made of. A file comes first itself, even if it is missing or damaged.

    ENVI and imec's raw frames add their other half. A folder gives every frame, cube, band image and table of
    wavelengths below it.
    """
    path = split_key(source)[0]
    with suppress(OSError):
        if path.is_dir():
            return list(dict.fromkeys(file for child in entries(path) if _is_read(child) for file in files_of(child)))
        if path.suffix.lower() == ".hdr":
            return [path, envi.data_of(path) or path.with_suffix(".img")]
        if raw.is_raw(path):
            return list(dict.fromkeys(filter(None, [path, raw.data_of(path), raw.sidecar_of(path)])))
        if path.suffix.lower() not in FRAME_SUFFIXES and (header := envi.header_of(path)):
            return [path, header]
    return [path]


def files_written(path: str | Path) -> list[Path]:
    """The files that writing this output creates or replaces. A folder of band images stands for itself."""
    path = Path(path)
    return [path, path.with_suffix(".img")] if path.suffix.lower() == ".hdr" else [path]


def _is_read(path: Path) -> bool:
    return path.suffix.lower() in (*FRAME_SUFFIXES, ".raw") or path.name == WAVELENGTH_TABLE or path.is_dir()
