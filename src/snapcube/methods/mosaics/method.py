"""A method that works on a mosaic's cells. One plan serves every tile, as tiles start on whole cells."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from snapcube.methods.method import Method, Solve
from snapcube.methods.mosaics.cells import Cell
from snapcube.methods.replay import Replay
from snapcube.methods.tiling import Span, Tiling, tiles
from snapcube.physics.kinds.mosaic import LONGEST_PERIOD, Mosaic
from snapcube.physics.measurement import Measurement

_TILE_CELLS = {"cpu": 33_000, "cuda": 400_000}


class HasCell(Protocol):
    @property
    def cell(self) -> Cell: ...


Plan = TypeVar("Plan", bound=HasCell)


class MosaicMethod(Method[Plan]):
    serves = Mosaic
    any_lamp = static = True
    plan_bytes = 1
    margin_cells = 2  # of context that a tile needs; even, as some layers pair the cells

    @abstractmethod
    def lines(self, plan: Plan, measurement: Measurement) -> Iterator[Tensor]:
        """For each row of the cell, those rows of the cube: batch x rows of cells x columns x bands, in whole cells."""

    def forward(self, plan: Plan, measurement: Measurement) -> Tensor:
        rows, columns = measurement.frame.shape[2:]
        return torch.stack(list(self.lines(plan, measurement)), 2).flatten(1, 2)[:, :rows, :columns].movedim(3, 1)

    def adapter(self, plan: Plan, optics: Mosaic) -> Callable[[Measurement], Plan]:
        """A function that fits the plan to a whole frame, before its tiles."""
        return lambda _: plan

    def bind(self, tiling: Tiling) -> Solve:
        corner = tiling.camera.tile(slice(LONGEST_PERIOD), slice(LONGEST_PERIOD)).to(tiling.device)
        assert isinstance(corner, Mosaic)
        plan = self.prepare(corner, corner)
        (down, across), adapted = plan.cell, self.adapter(plan, corner)
        cells = -(-tiling.rows // down), -(-tiling.columns // across)
        parts = tiles(*cells, _TILE_CELLS.get(tiling.device.type, _TILE_CELLS["cpu"]), self.margin_cells, False)

        def whole(measurement: Measurement) -> Tensor:
            return self(adapted(measurement), measurement)[0].movedim(0, 2)

        def stitched(measurement: Measurement) -> Tensor:
            cube, own = tiling.empty_cube(), adapted(measurement)
            for tile in parts:
                rows, columns = _in_pixels(tile.rows, down), _in_pixels(tile.columns, across)
                for index, line in enumerate(self.lines(own, measurement.cut(rows.seen, columns.seen))):
                    target = cube[rows.kept, columns.kept][index::down]
                    target.copy_(line[0, tile.rows.inner, columns.inner][: len(target), : target.shape[1]])
            return cube

        if len(parts) == 1 or not tiling.adaptive:
            return Replay(whole) if tiling.adaptive and tiling.device.type == "cuda" else whole
        return stitched


def _in_pixels(span: Span, side: int) -> Span:
    return Span(*(slice(part.start * side, part.stop * side) for part in span))
