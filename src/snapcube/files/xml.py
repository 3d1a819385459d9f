"""XML from a user's files. A document type is refused, so no entity is ever expanded or fetched."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.stored import parsing

MAX_BYTES = 2**24


def read_xml(path: Path) -> Element:
    """The root element. Call it within `naming`."""
    if path.stat().st_size > MAX_BYTES:
        raise SnapcubeError(f"is too large for an XML file: the limit is {MAX_BYTES:,} bytes")

    def refuse(*_: object) -> None:
        raise SnapcubeError("declares a DOCTYPE, which is not read")

    tree, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = tree.data, refuse
    with parsing():
        parser.Parse(path.read_bytes(), True)
    return tree.close()


def child(element: Element, *paths: str) -> Element:
    """The first of these that the element has."""
    for path in paths:
        if (found := element.find(path)) is not None:
            return found
    raise SnapcubeError(f"<{element.tag}> has no <{paths[0].rpartition('/')[2]}>")


def numbers(text: str | None, name: str) -> np.ndarray:
    """One or more finite numbers, between commas or spaces."""
    try:
        values = np.array((text or "").replace(",", " ").split(), float)
    except ValueError:
        values = np.empty(0)
    if not values.size or not np.isfinite(values).all():
        raise SnapcubeError(f"{name} is missing, or holds something other than numbers")
    return values


def number(text: str | None, name: str) -> float:
    if len(values := numbers(text, name)) > 1:
        raise SnapcubeError(f"{name} must be one number with a decimal point, not {text!r:.40}")
    return float(values[0])


def whole(text: str | None, name: str) -> int:
    if (value := number(text, name)) < 0 or value % 1:
        raise SnapcubeError(f"{name} must be a whole number, not {value:g}")
    return int(value)
