"""Cutting a scene into tiles that fit the processor's cache and bound the memory."""

import math
import mmap
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from snapcube.camera import Camera
from snapcube.files.stored import MAX_PIXELS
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

    def coarser(self, cell: int) -> "Span":
        """In whole cells of this many pixels."""
        return Span(*(slice(part.start // cell, part.stop // cell) for part in self))


class Tile(NamedTuple):
    rows: Span
    columns: Span

    def cut(self, cells: Tensor, cell: int) -> Tensor:
        """What it sees of a map of the whole scene's cells."""
        return cells[..., self.rows.coarser(cell).seen, self.columns.coarser(cell).seen]


class Tiling:
    """A turned camera cut into tiles of about `pixels` each, on a device.

    Unless it is `adaptive`, there is one tile and no step depends on a frame's values, as export and gradients need.
    """

    def __init__(self, camera: Camera, device: torch.device, pixels: int, margin: int, adaptive: bool) -> None:
        self.camera, self.device, self.adaptive = camera, device, adaptive
        self.home = torch.device("cpu")  # of a cube from several tiles, which may not fit on the device
        self.rows, self.columns = camera.turned(camera.mask).shape[:2]
        room = _GPU_ROOM if device.type == "cuda" else 1
        self.tiles = tiles(
            self.rows, self.columns, room * pixels if adaptive else MAX_PIXELS, margin, camera.physics.whole_rows
        )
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

    def stitched(self, parts: Iterable[Tensor]) -> Tensor:
        """The cube, rows x columns x bands, from each tile's. One tile's stays on the device, and is not copied."""
        inner = (
            part[0, :, tile.rows.inner, tile.columns.inner].permute(1, 2, 0)
            for tile, part in zip(self.tiles, parts, strict=True)
        )
        if len(self.tiles) == 1:
            cube = next(inner)
        else:
            cube = self.empty_cube()
            for tile in self.tiles:
                cube[tile.rows.kept, tile.columns.kept] = next(inner)
        response = self.camera.spectral_response
        return cube if response is None else cube.div_(upload(response, cube.device))

    def empty_cube(self) -> Tensor:
        shape = self.rows, self.columns, self.camera.bands
        on_host = self.home.type == "cpu"  # where NumPy asks for huge pages
        return torch.from_numpy(np.empty(shape, np.float32)) if on_host else torch.empty(shape, device=self.home)

    def joined(self, parts: Iterable[Tensor], cell: int) -> Tensor:
        """A map of the whole scene's cells, from each tile's."""
        for index, ((rows, columns), part) in enumerate(zip(self.tiles, parts, strict=True)):
            if index == 0:
                whole = part.new_zeros(1, part.shape[1], self.rows // cell, self.columns // cell)
            rows, columns = rows.coarser(cell), columns.coarser(cell)
            whole[..., rows.kept, columns.kept] = part[..., rows.inner, columns.inner]
        return whole

    def set_aside(self, maps: Tensor) -> Tensor:
        """A tile's maps, for after the other tiles. Their pages go back to the system as the cube's fill up."""
        if len(self.tiles) == 1 or not maps.is_cpu:
            return maps
        pages = torch.frombuffer(mmap.mmap(-1, maps.nbytes, access=mmap.ACCESS_COPY), dtype=maps.dtype)
        return pages.view(*maps.shape[2:], -1).permute(2, 0, 1)[None].copy_(maps)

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
