"""A cube as a folder of numbered images, one per band, as in the CAVE data set."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.atomic import atomic_path
from snapcube.files.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES, format_of, open_contents
from snapcube.files.layout import choose, grey, is_grey
from snapcube.files.stored import Contents, Stored, shape_text, wavelength_entry
from snapcube.files.tables import read_table
from snapcube.files.wavelengths import COLUMN_NAME, labelled

_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
WAVELENGTH_TABLE = "wavelengths.csv"
_CAVE_WAVELENGTHS = np.arange(400, 701, 10)
_FAINTEST_PNG = 2**-4  # a peak that still has 12 of the 16 bits


def natural_key(path: str | Path) -> list[str | int]:
    """A sort key that puts scene2 before scene10, whatever the letter case."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path).lower()))]


def entries(folder: Path) -> list[Path]:
    """A folder's files and folders in natural order, without hidden ones."""
    return sorted((path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))), key=natural_key)


def band_files(folder: Path) -> list[Path]:
    """The images whose names differ only in their numbers. Previews are left out."""
    groups = defaultdict(list)
    for path in entries(folder):
        if path.suffix.lower() in (*PICTURE_SUFFIXES, *TIFF_SUFFIXES) and _NUMBER.search(path.stem):
            groups[_NUMBER.sub("#", path.stem.lower()), path.suffix.lower()].append(path)
    runs = [group for group in groups.values() if len(group) > 1 and not _is_colour(group[0])]
    if len(runs) > 1:
        raise SnapcubeError(f"mixes images like {runs[0][0].name} and {runs[1][0].name}; give each cube its own folder")
    return sorted(runs[0], key=_numbers) if runs else []


def _is_colour(path: Path) -> bool:
    with open_contents(path, path.name) as found:
        return any(stored.colour and not is_grey(stored.read()) for stored in found.values())


def _numbers(path: Path) -> list[float]:
    return [float(text) for text in _NUMBER.findall(path.stem)]


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    files = band_files(path)
    if not files and (path / path.resolve().name).is_dir():  # CAVE's archives unpack to x_ms/x_ms
        files = band_files(path / path.resolve().name)
    if not files:
        raise SnapcubeError("is a folder without numbered band images in grey")
    _check_numbering(files)
    with open_contents(files[0], files[0].name) as first:
        band = _band(first)
    cube = Stored((len(files), *band.shape[:2]), lambda: _load(files, band.white), band_axis=0, white=band.white)
    yield {"band images": cube, **wavelength_entry(_wavelengths(files))}


def _check_numbering(files: list[Path]) -> None:
    counters = [column for column in zip(*map(_numbers, files), strict=True) if len(set(column)) == len(files)]
    if not counters:
        raise SnapcubeError(f"{files[0].name} to {files[-1].name} repeat band numbers; give each cube its own folder")
    numbers = counters[0]
    counts_by_one = numbers[0] <= 2 and 1 in np.diff(numbers)
    if counts_by_one and (missing := set(range(1, int(numbers[-1]))) - set(numbers)):
        raise SnapcubeError(f"the image of band {min(missing)} is missing")


def _band(found: Contents) -> Stored:
    return found[choose(found, "", "one grey image", lambda entry: len(entry.shape) - entry.colour == 2)]


def _load(files: list[Path], white: int | None) -> np.ndarray:
    for index, path in enumerate(files):
        with open_contents(path, path.name) as found:
            stored = _band(found)
            band = grey(stored, stored.read())
            if index == 0:
                cube = np.empty((len(files), *band.shape), band.dtype)
            elif (band.shape, band.dtype) != (cube.shape[1:], cube.dtype):
                this, first = (f"{shape_text(array.shape)} {array.dtype}" for array in (band, cube[0]))
                raise SnapcubeError(f"is {this}, but {files[0].name} is {first}")
            elif stored.white != white:
                raise SnapcubeError(f"runs up to {stored.white}, but {files[0].name} up to {white}")
            cube[index] = band
    return cube


def _wavelengths(files: list[Path]) -> np.ndarray | None:
    """From a table beside the images, from names like 450nm, or from CAVE's naming."""
    table = files[0].with_name(WAVELENGTH_TABLE)
    if table.is_file():
        values, names = read_table(table)
        values = next((values[:, index] for index, name in enumerate(names) if COLUMN_NAME.search(name)), values)
        if values.size != len(files):
            raise SnapcubeError(f"{table.name} lists {values.size} numbers for {len(files)} band images")
        return values.ravel()
    if len(files) == len(_CAVE_WAVELENGTHS) and files[0].stem.lower().endswith("_ms_01"):
        return _CAVE_WAVELENGTHS
    return labelled([path.stem for path in files])


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    """16-bit PNG for a cube within 0..1 that is not faint. Any other would not survive that, and gets float32 TIFF."""
    from snapcube.files.picture import PNG_PEAK

    if array.shape[2] == 1:
        raise SnapcubeError(f"{path}: a folder of band images needs at least two bands; use .tif")
    fits_png = array.min() >= 0 and _FAINTEST_PNG <= array.max() <= 1
    with atomic_path(path) as folder:
        folder.mkdir()
        for number, band in enumerate(np.moveaxis(array, 2, 0), start=1):
            file = folder / f"band_{number:03}{'.png' if fits_png else '.tif'}"
            format_of(file).write(file, name, np.rint(band * PNG_PEAK) if fits_png else band, None)
        if wavelengths is not None:
            (folder / WAVELENGTH_TABLE).write_text("\n".join(["wavelength", *map(str, wavelengths), ""]))
