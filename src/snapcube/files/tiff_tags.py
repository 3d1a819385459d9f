"""What GDAL, OME and ImageJ keep in a TIFF's tags: wavelengths, scale, offset and the mark of no data."""

from collections import defaultdict
from xml.etree import ElementTree

import numpy as np
import tifffile

from snapcube.files.wavelengths import labelled, listed, nanometres

_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_IMAGEJ_STRAIGHT_LINE = 0


def wavelengths_of(file: tifffile.TiffFile) -> np.ndarray | None:
    items = _gdal_items(file.pages.first)
    if "wavelength" in items:
        return listed([*map(float, items["wavelength"].values())], items["wavelength_units"].get(0, ""))
    if "central_wavelength_um" in items:
        return nanometres([*map(float, items["central_wavelength_um"].values())], "um")
    if file.shaped_metadata and "wavelengths" in file.shaped_metadata[0]:  # as snapcube 0.1 wrote them
        return np.array(file.shaped_metadata[0]["wavelengths"], np.float64)
    labels = [*items["description"].values()] or (file.imagej_metadata or {}).get("Labels", [])
    if file.ome_metadata:
        channels = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels/{*}Channel")
        emissions = {channel.get("EmissionWavelength"): channel.get("EmissionWavelengthUnit") for channel in channels}
        if None not in emissions and len(emissions) == len(channels) > 0:
            return np.array([nanometres(float(str(value)), unit or "nm") for value, unit in emissions.items()])
        labels = [channel.get("Name", "") for channel in channels]
    return labelled([labels] if isinstance(labels, str) else labels)


def calibration_of(page: tifffile.TiffPage) -> tuple[np.ndarray, np.ndarray, float | None]:
    """The gain and offset of each of a page's samples, shaped to broadcast over it, and the mark of no data."""
    items, imagej = _gdal_items(page), page.parent.imagej_metadata or {}
    line = imagej if imagej.get("cf") == _IMAGEJ_STRAIGHT_LINE else {}
    samples, shape = range(page.samplesperpixel), (-1, 1, 1) if page.axes.startswith("S") else (-1,)
    gains = np.reshape([float(items["scale"].get(sample, line.get("c1", 1))) for sample in samples], shape)
    offsets = np.reshape([float(items["offset"].get(sample, line.get("c0", 0))) for sample in samples], shape)
    no_data = page.tags.valueof(_GDAL_NODATA)
    return gains, offsets, float(no_data.replace(",", ".")) if no_data else None


def _gdal_items(page: tifffile.TiffPage) -> dict[str, dict[int, str]]:
    """Each item of the bands, by its name in lower case and then by the band's number."""
    items: dict[str, dict[int, str]] = defaultdict(dict)
    elements = ElementTree.fromstring(page.tags.valueof(_GDAL_METADATA) or "<none/>").findall("Item[@sample]")
    for item in sorted(elements, key=lambda item: int(item.attrib["sample"])):
        name = item.get("name", "").lower()
        if name not in ("scale", "offset") or item.get("role"):
            items[name][int(item.attrib["sample"])] = item.text or ""
    return items


def gdal_tags(wavelengths: np.ndarray) -> list[tuple]:
    """Each band's description, its wavelength as GDAL copies it from ENVI, and as GDAL names it from version 3.10."""
    items = "".join(
        f'<Item name="DESCRIPTION" sample="{band}" role="description">{nm:g} nm</Item>'
        f'<Item name="wavelength" sample="{band}">{nm}</Item>'
        f'<Item name="wavelength_units" sample="{band}">Nanometers</Item>'
        f'<Item name="CENTRAL_WAVELENGTH_UM" sample="{band}" domain="IMAGERY">{nm / 1000:.9g}</Item>'
        for band, nm in enumerate(wavelengths)
    )
    return [(_GDAL_METADATA, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True)]
