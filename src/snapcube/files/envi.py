"""ENVI: a text header beside raw data.

Spectral Python's reader is not used: it decodes the header by the locale, insists on a byte order,
takes any interleave in mixed case for BSQ, and does not check the data file's length.
"""

import glob
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.atomic import atomic_path
from snapcube.files.planes import write_planes
from snapcube.files.stored import Contents, Stored, calibrated, wavelength_entry
from snapcube.files.wavelengths import labelled, listed

DATA_SUFFIXES = (".img", ".raw", ".dat", ".bsq", ".bil", ".bip", ".bin")
_MAX_HEADER_BYTES = 2**24
_AXES_ON_DISK = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}  # of rows, columns, bands
_DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_FIELD = re.compile(r"^([^=\n]+)=[ \t]*(?:\s*\{([^}]*)\}|(.*))", re.MULTILINE)


class _Header:
    """The `key = value` and `key = {list}` fields, and the layout of the data that they describe."""

    def __init__(self, path: Path) -> None:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_HEADER_BYTES)
        if not text.lstrip().upper().startswith("ENVI"):
            raise SnapcubeError(f"the first line of an ENVI header, ENVI, is missing from {path.name}")
        fields = _FIELD.findall(re.sub(r"(?m)^[ \t]*;.*", "", text))
        self.fields = {" ".join(key.lower().split()): (items or value).strip() for key, items, value in fields}
        self.shape = self.whole("lines"), self.whole("samples"), self.whole("bands")
        self.offset = self.whole("header offset", 0)
        if (code := self.whole("data type")) not in _DATA_TYPES:
            raise SnapcubeError(f"data type {code} is not one of real numbers")
        self.dtype = np.dtype(_DATA_TYPES[code]).newbyteorder(">" if self.whole("byte order", 0) else "<")
        self.bytes = self.offset + math.prod(self.shape) * self.dtype.itemsize

    def text(self, key: str) -> str:
        return self.fields.get(key, "")

    def items(self, key: str) -> list[str]:
        return [item.strip() for item in self.text(key).split(",") if item.strip()]

    def numbers(self, key: str) -> list[float]:
        try:
            return [float(item) for item in self.text(key).replace(",", " ").split()]
        except ValueError as error:
            raise SnapcubeError(f"the header's {key} must be numbers, not {self.text(key)!r:.40}") from error

    def number(self, key: str) -> float | None:
        if len(values := self.numbers(key)) > 1:
            raise SnapcubeError(
                f"the header's {key} must be one number with a decimal point, not {self.text(key)!r:.40}"
            )
        return values[0] if values else None

    def whole(self, key: str, default: int | None = None) -> int:
        value = self.number(key) if self.text(key) else default
        if value is None or value < 0 or value % 1:
            raise SnapcubeError(f"the header's {key} is missing, or is not a whole number")
        return int(value)

    def per_band(self, key: str) -> list[float]:
        if len(values := self.numbers(key)) not in (0, self.shape[2]):
            raise SnapcubeError(f"the header lists {len(values)} {key.removesuffix('s')}s for {self.shape[2]} bands")
        return values


def header_of(data: Path) -> Path | None:
    """A data file's own x.dat.hdr, or else x.hdr. With an unusual extension it must be just as long as that says.

    So must a file beside x.img, which is how the raw frame x.raw lies beside its cube.
    """
    for header in existing(data, [".hdr"]):
        return header
    shared = existing(data.with_suffix(""), [".hdr"])
    usual = data.suffix.lower() in (DATA_SUFFIXES[:1] if data.with_suffix(".img").exists() else DATA_SUFFIXES)
    return next((header for header in shared if usual or _fills(data, header)), None)


def data_of(header: Path) -> Path | None:
    """The data file of a header. Only an unusual extension makes it search the folder."""
    stem = header.with_suffix("")

    def its_own(files: Iterator[Path]) -> list[Path]:
        return [file for file in files if file != header and (found := header_of(file)) and found.samefile(header)]

    usual = its_own(existing(stem, [DATA_SUFFIXES[0], "", *DATA_SUFFIXES[1:]]))
    return next(iter(usual or sorted(its_own(stem.parent.glob(f"{glob.escape(stem.name)}.*")))), None)


def existing(stem: Path, suffixes: list[str]) -> Iterator[Path]:
    spellings = (Path(f"{stem}{spelling}") for suffix in suffixes for spelling in (suffix, suffix.upper()))
    return filter(Path.is_file, spellings)


def _fills(data: Path, header: Path) -> bool:
    with suppress(SnapcubeError, OSError):
        return data.stat().st_size == _Header(header).bytes
    return False


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    """`path` is the header or the data file."""
    header_path = path if path.suffix.lower() == ".hdr" else header_of(path)
    if header_path is None:
        raise SnapcubeError(f"its ENVI header is missing: there is no {path.stem}.hdr beside it")
    header, data_path = _Header(header_path), data_of(path) if header_path == path else path
    if data_path is None:
        raise SnapcubeError(
            f"its ENVI data file is missing: there is no {path.stem}.* of {header.bytes} bytes beside it"
        )
    interleave = header.text("interleave")
    if (axes := _AXES_ON_DISK.get(interleave.lower())) is None:
        raise SnapcubeError(f"interleave is {repr(interleave) if interleave else 'missing'}; expected bsq, bil or bip")
    if any(header.numbers("major frame offsets") + header.numbers("minor frame offsets")):
        raise SnapcubeError("has frame offsets, which cannot be read; convert it with gdal_translate")
    if header.whole("file compression", 0):
        raise SnapcubeError(f"{data_path.name} is compressed; gunzip it, and set file compression = 0")

    def load() -> np.ndarray:
        if (present := data_path.stat().st_size) < header.bytes:
            raise SnapcubeError(
                f"{data_path.name} is truncated: it has {present} bytes, the header needs {header.bytes}"
            )
        data = np.fromfile(data_path, header.dtype, math.prod(header.shape), offset=header.offset)
        data = data.reshape([header.shape[axis] for axis in axes]).transpose(np.argsort(axes))
        return calibrated(data, *_gains_and_offsets(header), header.number("data ignore value"))

    yield {"array": Stored(header.shape, load, band_axis=2), **wavelength_entry(_wavelengths(header))}


def _gains_and_offsets(header: _Header) -> tuple[np.ndarray, np.ndarray]:
    gains, offsets = (
        np.array(header.per_band("data gain values") or 1),
        np.array(header.per_band("data offset values") or 0),
    )
    factor = header.number("reflectance scale factor") or 1
    said_twice = np.allclose(gains * factor, 1)
    return (gains, offsets) if said_twice else (gains / factor, offsets / factor)


def _wavelengths(header: _Header) -> np.ndarray | None:
    if values := header.per_band("wavelength") or header.per_band("wavelengths"):
        return listed(values, header.text("wavelength units"))
    return labelled(header.items("band names"))


def check_pair(path: Path) -> None:
    """Refuse to write a header and its .img if that would leave half of another pair to be read wrongly."""
    image = path.with_suffix(".img")
    if path.is_file() and (data := data_of(path)) not in (None, image):
        raise SnapcubeError(f"{path}: is the header of {data}, and would be lost; choose another output")
    if image.is_file() and (header := header_of(image)) and not (path.exists() and header.samefile(path)):
        raise SnapcubeError(f"{image}: is the data of {header.name}, and would be lost; choose another output")


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    """Little-endian BSQ in an .img file. An old pair goes once the new one is whole, before either half appears."""
    array = np.atleast_3d(array)
    fields: dict[str, object] = dict(zip(("lines", "samples", "bands"), array.shape, strict=True))
    fields |= {"header offset": 0, "file type": "ENVI Standard", "data type": 4, "interleave": "bsq", "byte order": 0}
    if wavelengths is not None:
        items = ",\n ".join(map(str, wavelengths))  # GDAL limits the length of a line
        fields |= {"wavelength units": "Nanometers", "wavelength": f"{{{items}}}"}
    with atomic_path(path) as header_path, atomic_path(path.with_suffix(".img")) as data_path:
        header_path.write_text("".join(["ENVI\n", *(f"{key} = {value}\n" for key, value in fields.items())]))
        with data_path.open("wb") as file:
            write_planes(file, np.moveaxis(array, 2, 0))
        path.with_suffix(".img").unlink(missing_ok=True)
        path.unlink(missing_ok=True)
