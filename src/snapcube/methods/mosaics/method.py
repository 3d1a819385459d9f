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

_TILE_CELLS = {"cpu": 50_000, "cuda": 400_000}
_STRIP_VALUES = {"cpu": 2_000_000, "cuda": 2**30}  # of the cube, that are made at once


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
                    strip_cells = render(slice(top, top + height))[0, :, tile.columns.inner]
                    _fill(strip, strip_cells.unflatten(2, plan.cell).transpose(1, 2))
            return cube

        if len(parts) == 1 or not tiling.adaptive:
            return Replay(whole) if tiling.adaptive and tiling.device.type == "cuda" else whole
        return stitched


def _fill(strip: Tensor, lines: Tensor) -> None:
    """Rows x columns x bands from rows x down x columns x across x bands of cells, which may reach beyond them."""
    (rows, columns, _), (_, down, _, across, _) = strip.shape, lines.shape
    if rows % down or columns % across:
        strip.copy_(lines.flatten(2, 3).flatten(0, 1)[:rows, :columns])
    else:
        strip.unflatten(1, (-1, across)).unflatten(0, (-1, down)).copy_(lines[: rows // down])


def _in_pixels(span: Span, side: int) -> Span:
    return Span(*(slice(part.start * side, part.stop * side) for part in span))
