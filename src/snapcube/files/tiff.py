"""TIFF frames and stacks, through tifffile."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from snapcube.errors import SnapcubeError
from snapcube.files.atomic import atomic_path
from snapcube.files.planes import write_planes
from snapcube.files.stored import Contents, Stored, calibrated, is_scaled, wavelength_entry
from snapcube.files.tiff_tags import calibration_of, gdal_tags, wavelengths_of

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # damage is reported once, as an error


@contextmanager
def contents(path: Path) -> Iterator[Contents]:
    with tifffile.TiffFile(path) as file:
        _check_complete(file)
        series = [entry for entry in file.series if not (entry.keyframe.is_reduced or entry.keyframe.is_mask)]
        if len(series) > 1 and len({(entry.shape, entry.dtype) for entry in series}) == 1:
            found = {"array": _appended([*map(_stored, series)])}
        else:
            found = {f"series{index}" if len(series) > 1 else "array": _stored(one) for index, one in enumerate(series)}
        yield found | wavelength_entry(wavelengths_of(file))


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
    gain, offset, no_data = calibration_of(series.keyframe)
    bits = series.keyframe.bitspersample

    def load(page: int | None = None) -> np.ndarray:
        if not (pixels := series.asarray(key=page)).size:  # as for a type of sample that tifffile does not know
            raise SnapcubeError("is damaged, or holds an unknown type of sample")
        return calibrated(pixels, gain, offset, no_data)

    return Stored(
        shape,
        load,
        load if page_by_page else None,
        band_axis,
        white=2**bits - 1 if series.dtype in (np.uint8, np.uint16) and not is_scaled(gain, offset) else None,
        pages=axes[0] != "Y",
        colour=axes.endswith("S") and series.keyframe.photometric == tifffile.PHOTOMETRIC.RGB,
    )


def _appended(pages: list[Stored]) -> Stored:
    """Pages written one at a time each form a series of their own."""
    first = pages[0]
    return replace(
        first,
        shape=(len(pages), *first.shape),
        load=lambda: np.stack([page.load() for page in pages]),
        load_part=lambda index: pages[index].load(),
        band_axis=0 if len(first.shape) == 2 else first.band_axis,
        pages=True,
    )


def write(path: Path, name: str, array: np.ndarray, wavelengths: np.ndarray | None) -> None:
    """One page with a plane per band, which is all that GDAL reads. ImageJ needs a page per band: that is .ome.tif."""
    planes = np.moveaxis(np.atleast_3d(array), 2, 0)
    options: dict[str, Any] = {"extratags": [] if wavelengths is None else gdal_tags(wavelengths)}
    if len(planes) == 1:
        options |= {"ome": False, "metadata": {"axes": "CYX"[-array.ndim :]}}
    elif path.stem.lower().endswith(".ome"):
        options = _ome_options(wavelengths)
    else:
        options |= {"planarconfig": "separate", "metadata": None}
    with atomic_path(path) as temporary:
        options |= {"shape": planes.shape[-array.ndim :], "dtype": "<f4", "photometric": "minisblack"}
        place = tifffile.imwrite(temporary, returnoffset=True, **options)  # with room for the values
        assert place
        with temporary.open("r+b") as file:
            file.seek(place[0])
            write_planes(file, planes)


def _ome_options(wavelengths: np.ndarray | None) -> dict[str, Any]:
    """Bio-Formats shows the channels' names, and ImageJ the labels."""
    if wavelengths is None:
        return {"ome": True, "metadata": {"axes": "CYX"}}
    labels = [f"{nm:g} nm" for nm in wavelengths]
    metadata = {"axes": "CYX", "Channel": {"Name": labels, "EmissionWavelength": wavelengths.tolist()}}
    return {"ome": True, "metadata": metadata, "extratags": tifffile.imagej_metadata_tag({"Labels": labels}, "<")}
