"""Cutting a scene into tiles that fit the processor's cache and bound the memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from snapcube.camera import Camera
from snapcube.methods.replay import Replay
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.tensors import upload

Plan = TypeVar("Plan")

REFERENCE_SIDE = 256  # of the central square that gives a camera's statistics
_KEPT_BYTES = {"cpu": 450_000_000, "cuda": 2_000_000_000}  # of plans; a larger camera's are made anew for each frame
_GPU_ROOM = 16  # how much larger tiles are on a GPU, which has no use for ones that fit a cache
_GRID = 16  # tiles start on multiples of this, so that strided layers and filters group pixels as without tiles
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


class Tiling:
    """A turned camera cut into tiles of about `pixels` each, on a device."""

    def __init__(self, camera: Camera, device: torch.device, pixels: int, margin: int) -> None:
        self.camera, self.device = camera, device
        self.rows, self.columns = camera.turned(camera.mask).shape[:2]
        room = _GPU_ROOM if device.type == "cuda" else 1
        self.tiles = tiles(self.rows, self.columns, room * pixels, margin, camera.physics.whole_rows)
        centre = camera.tile(middle(self.rows, REFERENCE_SIDE), middle(self.columns, REFERENCE_SIDE))
        self.reference = centre.with_mask(centre.mask.detach()).to(device)

    def planned(
        self, prepare: Callable[[Optics, Tile], Plan], bytes_per_pixel: int
    ) -> Callable[[Measurement], Iterator[tuple[Plan, Measurement]]]:
        """A function that gives each tile's plan beside its part of a frame."""

        def plan(tile: Tile) -> Plan:
            return prepare(self.camera.tile(tile.rows.seen, tile.columns.seen).to(self.device), tile)

        fits = len(self.tiles) == 1 or self.rows * self.columns * bytes_per_pixel <= _KEPT_BYTES[self.device.type]
        kept = list(map(plan, self.tiles)) if fits else []
        return lambda measurement: zip(kept or map(plan, self.tiles), self._cut(measurement), strict=True)

    def replayed(self, solve: Callable[[Measurement], Tensor], static: bool) -> Callable[[Measurement], Tensor]:
        """`solve`, from a CUDA graph if it can be. Each graph has working memory of its own, so only for one tile."""
        return Replay(solve) if static and self.device.type == "cuda" and len(self.tiles) == 1 else solve

    def stitched(self, parts: Iterable[Tensor]) -> Tensor:
        """The cube, rows x columns x bands, from each tile's. One tile's stays on the device, and is not copied."""
        inner = (
            part[0, :, tile.rows.inner, tile.columns.inner].permute(1, 2, 0)
            for tile, part in zip(self.tiles, parts, strict=True)
        )
        if len(self.tiles) == 1:
            cube = next(inner)
        else:  # NumPy asks for huge pages
            cube = torch.from_numpy(np.empty((self.rows, self.columns, self.camera.bands), np.float32))
            for tile in self.tiles:
                cube[tile.rows.kept, tile.columns.kept] = next(inner)
        response = self.camera.spectral_response
        return cube if response is None else cube.div_(upload(response, cube.device))

    def _cut(self, measurement: Measurement) -> Iterator[Measurement]:
        for rows, columns in self.tiles:
            yield measurement.cut(rows.seen, slice(columns.seen.start, columns.seen.stop + self.camera.spread))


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
