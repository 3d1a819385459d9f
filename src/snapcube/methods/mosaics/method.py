"""A method that works on a mosaic's cells. One plan serves every tile, as tiles start on whole cells."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import count
from typing import Protocol, TypeVar

from torch import Tensor

from snapcube.methods.method import Method, Solve
from snapcube.methods.mosaics.cells import Cell
from snapcube.methods.replay import Replay
from snapcube.methods.tiling import Span, Tiling, tiles
from snapcube.physics.kinds.mosaic import LONGEST_PERIOD, Mosaic
from snapcube.physics.measurement import Measurement

_TILE_CELLS = {"cpu": 33_000, "cuda": 400_000}
_STRIP_VALUES = {"cpu": 750_000, "cuda": 2**30}  # of the cube, that are made at once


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
    def renderer(self, plan: Plan, measurement: Measurement) -> Callable[[slice], Tensor]:
        """All the work at the cells' resolution, and a function that makes some rows of cells of the cube.

        They are batch x rows x columns x the cell's pixels x bands.
        """

    def forward(self, plan: Plan, measurement: Measurement) -> Tensor:
        rows, columns = measurement.frame.shape[2:]
        lines = self.renderer(plan, measurement)(slice(None)).unflatten(3, plan.cell).transpose(2, 3)
        return lines.flatten(3, 4).flatten(1, 2)[:, :rows, :columns].movedim(3, 1)

    def adapter(self, plan: Plan, optics: Mosaic) -> Callable[[Measurement], Plan]:
        """A function that fits the plan to a whole frame, before its tiles."""
        return lambda _: plan

    def bind(self, tiling: Tiling) -> Solve:
        corner = tiling.camera.tile(slice(LONGEST_PERIOD), slice(LONGEST_PERIOD)).to(tiling.device)
        assert isinstance(corner, Mosaic)
        plan = self.prepare(corner, corner)
        (down, across), adapted = plan.cell, self.adapter(plan, corner)
        cells = -(-tiling.rows // down), -(-tiling.columns // across)
        parts = tiles(*cells, _TILE_CELLS[tiling.device.type], self.margin_cells, False)

        def whole(measurement: Measurement) -> Tensor:
            return self(adapted(measurement), measurement)[0].movedim(0, 2)

        def stitched(measurement: Measurement) -> Tensor:
            cube, own = tiling.empty_cube(), adapted(measurement)
            for tile in parts:
                rows, columns = _in_pixels(tile.rows, down), _in_pixels(tile.columns, across)
                render = self.renderer(own, measurement.cut(rows.seen, columns.seen))
                kept = cube[rows.kept, columns.kept]
                height = max(_STRIP_VALUES[tiling.device.type] // kept[:down].numel(), 1)
                for top, strip in zip(count(tile.rows.inner.start, height), kept.split(height * down)):
                    for index, line in enumerate(render(slice(top, top + height))[0].split(across, 2)):
                        _fill(strip[index::down], line[:, tile.columns.inner])
            return cube

        if len(parts) == 1 or not tiling.adaptive:
            return Replay(whole) if tiling.adaptive and tiling.device.type == "cuda" else whole
        return stitched


def _fill(rows: Tensor, cells: Tensor) -> None:
    """Rows x columns x bands from one line of each cell. The last cells may reach beyond them."""
    (whole, rest), cells = divmod(rows.shape[1], cells.shape[2]), cells[: len(rows)]
    rows[:, : whole * cells.shape[2]].unflatten(1, (whole, cells.shape[2])).copy_(cells[:, :whole])
    if rest:
        rows[:, -rest:] = cells[:, whole, :rest]


def _in_pixels(span: Span, side: int) -> Span:
    return Span(*(slice(part.start * side, part.stop * side) for part in span))
