"""Cutting a scene into tiles that fit the processor's cache and bound the memory."""

import math
from itertools import pairwise
from typing import NamedTuple

_GRID = 16  # tiles start on multiples of this, so that strided layers and palettes group pixels as without tiles
_LEAST_ROWS = 128  # of a tile however wide, or its margins would take too much of the time


class Span(NamedTuple):
    """One axis of a tile."""

    kept: slice
    seen: slice  # with the margins

    @property
    def inner(self) -> slice:
        """Where `kept` lies in `seen`."""
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


class Tile(NamedTuple):
    rows: Span
    columns: Span


def tiles(rows: int, columns: int, pixels: int, margin: int, whole_rows: bool) -> list[Tile]:
    """Tiles of about `pixels` each. Dispersion ties a row's pixels together, so CASSI needs `whole_rows`."""
    across = _spans(columns, columns if whole_rows else max(math.isqrt(pixels), pixels // rows), margin)
    down = _spans(rows, max(pixels // across[0].kept.stop, 6 * margin, _LEAST_ROWS), margin)
    return [Tile(row_span, column_span) for row_span in down for column_span in across]


def _spans(length: int, most: int, margin: int) -> list[Span]:
    size = math.ceil(length / math.ceil(length / most) / _GRID) * _GRID
    edges = [0, *range(size + margin % _GRID, length, size), length]
    return [
        Span(slice(start, stop), slice(max(start - margin, 0), min(stop + margin, length)))
        for start, stop in pairwise(edges)
    ]


def middle(length: int, size: int) -> slice:
    """The central `size` pixels of an axis, or all of a shorter one."""
    start = max(length - size, 0) // 2
    return slice(start, start + size)
