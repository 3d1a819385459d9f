"""imec's calibration of a mosaic sensor, as XIMEA and Photonfocus ship it too. Its schema has versions 0, 1 and 3."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.stored import check_size, naming
from snapcube.files.xml import child, number, numbers, read_xml, whole

_REFLECTANCE = ("reflectance", "hyperspectral")  # types of matrix; others give irradiance, RGB or grey


class Range(NamedTuple):
    """One way to use the sensor: behind certain band-pass filters."""

    name: str
    responses: np.ndarray  # filters x samples, row by row through the cell, behind those filters
    bands: np.ndarray  # nm, rising: the vendor's "virtual bands"


class Calibration(NamedTuple):
    resolution: tuple[int, ...]
    area: tuple[int, ...]  # that the filters cover: top, left, rows, columns. Cells start at its corner.
    cell: tuple[int, ...]
    bit_depth: int
    samples: np.ndarray  # nm
    ranges: list[Range]


def read_calibration(path: Path) -> Calibration:
    with naming(path):
        root = read_xml(path)
        if root.tag != "sensor_calibration":
            raise SnapcubeError(
                f"is not imec's calibration of a sensor: it holds <{root.tag}>, not <sensor_calibration>"
            )
        sensor, filters = child(root, "sensor_info"), child(root, "filter_info")
        zone = _mosaic(filters)
        area = tuple(_whole(child(zone, "filter_area"), key) for key in ("offset_y", "offset_x", "height", "width"))
        resolution = _whole(sensor, "height_px", "height"), _whole(sensor, "width_px", "width")
        check_size(resolution)
        cell = _whole(zone, "pattern_height"), _whole(zone, "pattern_width")
        if not 0 < min(cell) <= max(cell) <= min(area[2:]) or (np.add(area[:2], area[2:]) > resolution).any():
            raise SnapcubeError("its filter area runs off the sensor, or holds no cell")
        curves = _responses(zone, cell[0] * cell[1])
        samples = _samples(child(filters, "calibration_info"), curves.shape[1])
        for part in root.findall("system_info/optical_components/optical_component") + zone.findall("rejection_filter"):
            curves = curves * _transmission(part, samples)
        depth = _whole(root, "sensor_info/bit_depth", ".//calibration_info/bit_depth", "sensor_info/input_bpp")
        return Calibration(resolution, area, cell, depth, samples, _ranges(root, zone, samples, curves))


def _mosaic(filters: Element) -> Element:
    """Version 0 has no zones."""
    zones = filters.findall("filter_zones/filter_zone") or [filters]
    layouts = [zone.get("layout", "").upper() for zone in zones]
    if layouts != ["MOSAIC"]:
        raise SnapcubeError(f"describes a sensor of layout {' and '.join(layouts) or 'unknown'}, not a single mosaic")
    if (_whole(zones[0], "filter_width"), _whole(zones[0], "filter_height")) != (1, 1):
        raise SnapcubeError("its filters cover several pixels each; only mosaics with one filter per pixel are read")
    return zones[0]


def _responses(zone: Element, count: int) -> np.ndarray:
    bands = zone.findall("bands/band")
    places = [whole(band.get("index", band.get("pattern_position_index")), "a band's index") for band in bands]
    if len(places) != count or sorted(places) != list(range(count)):
        raise SnapcubeError(
            f"its cell has {count} filters, but its {len(bands)} bands are not numbered 0 to {count - 1}"
        )
    curves = [_values(child(bands[index], "response", "response_composition")) for index in np.argsort(places)]
    if len(set(map(len, curves))) > 1:
        raise SnapcubeError("its bands' responses differ in length")
    return np.array(curves).clip(0)


def _ranges(root: Element, zone: Element, samples: np.ndarray, curves: np.ndarray) -> list[Range]:
    """One for each reflectance matrix. Without any, the bands are the filters' first peaks."""
    matrices = [m for m in root.iter("correction_matrix") if (m.findtext("type") or "").strip() in _REFLECTANCE]
    ranges = []
    for matrix in matrices or [zone]:
        bands = matrix.findall(".//virtual_bands/*/wavelength_nm") or zone.findall(
            "bands/band/peaks/peak[1]/wavelength_nm"
        )
        if not bands:
            raise SnapcubeError("lists neither virtual bands nor peaks")
        responses = curves
        for part in matrix.findall("optical_components/optical_component"):
            responses = responses * _transmission(part, samples)
        centres = np.unique([number(band.text, "a band's wavelength_nm") for band in bands])
        ranges.append(Range((matrix.findtext("name") or "").strip(), responses, centres))
    return ranges


def _transmission(part: Element, samples: np.ndarray) -> np.ndarray:
    shares = _values(child(part, "response", "filter_response")).clip(0)
    return np.interp(samples, _samples(part, len(shares)), shares)


def _samples(element: Element, count: int) -> np.ndarray:
    """The wavelengths of a curve: listed, or evenly spaced over a range."""
    if (listed := element.find("sample_points_nm")) is not None:
        samples = _values(listed)
    else:
        stems = "wavelength", "wavelength_range", "measurement_range"
        first, last = (child(element, *(f"{stem}_{end}_nm" for stem in stems)) for end in ("start", "end"))
        samples = np.linspace(number(first.text, first.tag), number(last.text, last.tag), count)
    if len(samples) != count or count < 2 or (np.diff(samples) < 0).any():
        raise SnapcubeError(f"<{element.tag}> needs {count} rising wavelengths, one for each value of its curves")
    return samples


def _values(element: Element) -> np.ndarray:
    values = numbers(element.get("values") or "".join(element.itertext()), f"<{element.tag}>")
    if (stated := element.get("nr_elements")) and whole(stated, "nr_elements") != len(values):
        raise SnapcubeError(f"a <{element.tag}> has {len(values)} numbers, but states {stated}")
    return values


def _whole(element: Element, *paths: str) -> int:
    found = child(element, *paths)
    return whole(found.text, f"<{found.tag}>")
