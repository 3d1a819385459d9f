"""TIFF frames and stacks, through tifffile."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile

from snapcube.errors import SnapcubeError
from snapcube.files.atomic import atomic_path
from snapcube.files.stored import Contents, Stored

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # damage is reported once, as an error


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    with tifffile.TiffFile(path) as file:
        _check_complete(file)
        series = [entry for entry in file.series if not entry.keyframe.is_reduced]
        if len(series) > 1 and len({(entry.shape, entry.dtype) for entry in series}) == 1:
            found = {"array": _appended(series)}
        else:
            found = {f"series{index}" if len(series) > 1 else "array": _stored(one) for index, one in enumerate(series)}
        if file.shaped_metadata and "wavelengths" in file.shaped_metadata[0]:
            found["wavelengths"] = Stored.of(file.shaped_metadata[0]["wavelengths"])
        yield found


def _check_complete(file: tifffile.TiffFile) -> None:
    """tifffile stops quietly at a broken link between pages. In a whole file the last page's link is zero."""
    if len(file.pages) and (link := file.pages.next_page_offset):
        file.filehandle.seek(link)
        if file.filehandle.read(file.tiff.offsetsize) == bytes(file.tiff.offsetsize):
            return
    raise SnapcubeError(f"is truncated or damaged after {len(file.pages)} pages")


def _stored(series: tifffile.TiffPageSeries) -> Stored:
    shape, axes = series.shape, series.axes
    unlabelled = axes.endswith("QYX")  # a bare array, whose writer may have put the bands last
    band_axis = 2 if axes.endswith("S") else None if unlabelled else 0
    page_by_page = series.keyframe.shape == shape[1:] and len(series) == shape[0]
    return Stored(
        shape,
        series.asarray,
        (lambda index: series.asarray(key=index)) if page_by_page else None,
        band_axis,
        image=True,
        pages=axes[0] != "Y",
        colour=axes.endswith("S") and series.keyframe.photometric == tifffile.PHOTOMETRIC.RGB,
    )


def _appended(series: list[tifffile.TiffPageSeries]) -> Stored:
    """Pages written one at a time each form a series of their own."""
    first = _stored(series[0])
    return Stored(
        (len(series), *first.shape),
        lambda: np.stack([entry.asarray() for entry in series]),
        lambda index: series[index].asarray(),
        0 if len(first.shape) == 2 else first.band_axis,
        image=True,
        pages=True,
        colour=first.colour,
    )


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    """One grey page per band, with the wavelengths in the first page's description."""
    pages = np.moveaxis(np.atleast_3d(array), 2, 0)
    shape, axes = (pages.shape, "CYX") if array.ndim == 3 else (array.shape, "YX")
    metadata = {"axes": axes} if wavelengths is None else {"axes": axes, "wavelengths": wavelengths.tolist()}
    with atomic_path(path) as temporary:
        tifffile.imwrite(
            temporary,
            (np.ascontiguousarray(page) for page in pages),
            shape=shape,
            dtype=array.dtype,
            photometric="minisblack",
            metadata=metadata,
        )
