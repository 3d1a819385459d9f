"""Frames with no header: bare pixels, row by row. imec's software describes x.raw in x.raw.xml."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files import envi
from snapcube.files.record import Record
from snapcube.files.stored import Contents, Stored, check_size, naming, shape_text
from snapcube.files.xml import child, number, read_xml, whole

SUFFIXES = (".raw", ".bin", ".dat")
_HIGH_BYTE = 64  # the most in a pixel of up to 14 bits
_LOW_BYTE = 8  # the least mean, which a black 8-bit frame with a hot pixel does not reach
_PROBES = 2**16  # bytes, about, from which the byte order is told

Shapes = Sequence[tuple[int, ...]]


def data_of(path: Path) -> Path:
    """x.raw, for itself or for x.raw.xml."""
    return path.with_suffix("") if path.name.lower().endswith(".raw.xml") else path


def sidecar_of(path: Path) -> Path | None:
    return next(envi.existing(data_of(path), [".xml"]), None)


def is_raw(path: Path) -> bool:
    return data_of(path).suffix.lower() in SUFFIXES and not path.is_dir() and not envi.header_of(data_of(path))


@contextmanager
def contents(path: Path, shapes: Shapes = ()) -> Iterator[Contents]:
    """Without a sidecar the frame has one of these `shapes`, and 8 or 16 bits."""
    data, sidecar = data_of(path), sidecar_of(path)
    yield {"frame": _described(data, sidecar) if sidecar else _bare(data, shapes)}


def _bare(path: Path, shapes: Shapes) -> Stored:
    if not shapes:
        raise SnapcubeError(
            f"its ENVI header is missing: there is no {path.stem}.hdr beside it, nor imec's {path.name}.xml; "
            "a frame with no header takes its size from a camera"
        )
    size = path.stat().st_size
    fitting = {size // math.prod(shape): shape for shape in shapes if size in (math.prod(shape), 2 * math.prod(shape))}
    if not fitting:
        sizes = (f"{shape_text(s)} takes {math.prod(s)} at 8 bits and {2 * math.prod(s)} at 16" for s in shapes)
        raise SnapcubeError(f"has {size} bytes, but a frame of {', and one of '.join(sizes)}")
    octets = np.fromfile(path, np.uint8)
    order = _byte_order(octets)
    if 2 in fitting and (order or 1 not in fitting):
        return Stored(fitting[2], lambda: octets.view(f"{order or '<'}u2").reshape(fitting[2]))
    if order:
        raise SnapcubeError(
            f"has {size} bytes of 16-bit pixels, but a frame of {shape_text(fitting[1])} takes {2 * size} at 16 bits"
        )
    return Stored(fitting[1], lambda: octets.reshape(fitting[1]))


def _byte_order(octets: np.ndarray) -> str | None:
    """That of bytes which plainly pair up: the low ones take every value, and the high ones only small values."""
    pairs = octets[: len(octets) // 2 * 2].reshape(-1, 2)[:: len(octets) // _PROBES | 1]
    for order, (low, high) in ("<", pairs.T), (">", pairs.T[::-1]):
        wraps = low.max() == 255 or not high.any()
        if wraps and high.max() <= _HIGH_BYTE and low.mean() > max(_LOW_BYTE, 3 * high.mean()):
            return order
    return None


def _described(path: Path, sidecar: Path) -> Stored:
    with naming(sidecar.name):
        root = read_xml(sidecar)
        layout = child(root, "data_format")
        rows, columns, depth = (whole(layout.get(key), key) for key in ("nr_rows", "nr_cols", "byte_depth"))
        check_size((rows, columns))
        dtype = _dtype(layout.get("data_type", ""), depth)
        if len(regions := layout.findall("rois_sensor/roi")) > 1:
            raise SnapcubeError(f"joins {len(regions)} regions of the sensor; record one")
        place = {"offset_sensor_y": "0", "offset_sensor_x": "0"} | (regions or [layout])[0].attrib
        facts = layout.attrib | {key: text for info in root.findall("data_info") for key, text in info.items()}
        facts |= {entry.get("name", ""): entry.get("value", "") for entry in root.iter("property")}
        saturation, exposure, gain = (
            number(facts.get(key) or "0", key) or None
            for key in ("saturation_value", "integration_time_ms", "analog gain")
        )
        corner = (whole(place[key], key) for key in ("offset_sensor_y", "offset_sensor_x"))
        dark_corrected, flat_fielded = (facts.get(key) == "true" for key in ("dark_corrected", "is_white_balanced"))
        record = Record((*corner, rows, columns), saturation, dark_corrected, flat_fielded, exposure, gain)
    if (size := path.stat().st_size) != rows * columns * depth:
        raise SnapcubeError(
            f"has {size} bytes, but {sidecar.name} describes {rows * columns * depth}: "
            f"{rows} x {columns} pixels of {depth} bytes"
        )
    return Stored((rows, columns), lambda: np.fromfile(path, dtype).reshape(rows, columns), record=record)


def _dtype(name: str, depth: int) -> np.dtype:
    """From a name in C, such as `float` or `unsigned short`."""
    real = name.lower().startswith(("float", "double"))
    if not name or depth not in ((4, 8) if real else (1, 2, 4)):
        raise SnapcubeError(f"data_type {name!r} with a byte_depth of {depth} cannot be read")
    return np.dtype(f"<{'f' if real else 'u' if name.lower().startswith('u') or depth == 1 else 'i'}{depth}")
