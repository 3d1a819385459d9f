"""Methods that find a few coefficient maps on smooth spectra, which are then fitted to the whole frame."""

from abc import abstractmethod
from collections import deque
from functools import partial
from itertools import starmap
from typing import NamedTuple, Protocol, TypeVar

import torch.nn.functional as F
from torch import Tensor

from snapcube.methods.method import Method, Solve
from snapcube.methods.spectral_fit.basis import BasisFit
from snapcube.methods.spectral_fit.materials import MaterialFit
from snapcube.methods.spectral_fit.patterns import CELL, Cells, PatternPlan, Patterns
from snapcube.methods.tiling import Tile, Tiling
from snapcube.physics.maps import mix
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.spectra import RANK

_BLOCK = 32  # pixels
_LIT = 0.3  # of a mask's typical transmission: a block with any darker quarter lies beyond a field stop
_SMALLEST_SIDE = 16  # of a scene that shows its finer spectra
_UNSETTLED = 0.07  # of the exposure: what a correction lacks before the last pass, declared as noise lest tv fit it


class HasBasis(Protocol):
    @property
    def basis(self) -> Tensor: ...


Plan = TypeVar("Plan", bound=HasBasis)


class SubspaceMethod(Method[Plan]):
    """x = B c, for the RANK spectra B of `Optics.basis`."""

    @abstractmethod
    def coefficients(self, plan: Plan, measurement: Measurement) -> Tensor:
        """c: batch x RANK x rows x columns, in the frames' units."""

    def forward(self, plan: Plan, measurement: Measurement) -> Tensor:
        return mix(plan.basis, self.coefficients(plan, measurement))

    def bind(self, tiling: Tiling) -> Solve:
        if min(tiling.rows, tiling.columns) < _SMALLEST_SIDE:
            return super().bind(tiling)
        return _FittedSpectra(self, tiling)


class _TilePlan(NamedTuple):
    tile: Tile
    coefficients: Solve
    flat_field: Tensor | None
    patterns: PatternPlan


class _Found(NamedTuple):
    """What a pass keeps of a tile."""

    maps: Tensor
    flat_field: Tensor | None


class _FittedSpectra:
    """A subspace method bound to a camera. Tiles' cells are joined before anything is fitted, so tiles agree."""

    def __init__(self, method: SubspaceMethod, tiling: Tiling) -> None:
        reference = lit_part(tiling.reference.flat_fielded(tiling.reference)[0])
        self.tiling, self.patterns = tiling, (patterns := Patterns(reference))
        self.fit_basis, self.fit_materials = BasisFit(patterns), MaterialFit(patterns)

        def prepare(optics: Optics, tile: Tile) -> _TilePlan:
            optics, flat_field = optics.flat_fielded(reference)
            solve = method.tile_solver(partial(method.coefficients, method.prepare(optics, reference)), optics, tiling)
            return _TilePlan(tile, solve, flat_field, patterns.prepare(optics))

        self.plans = tiling.planned(prepare, method.plan_bytes)

    def __call__(self, measurement: Measurement) -> Tensor:
        found, cells = self._pass(measurement)
        fixed, correction = self.patterns.spectra[:, :RANK], None
        basis = self.fit_basis(cells) if len(fixed) >= RANK else fixed  # first, as a GPU is waited for next
        if self.tiling.adaptive and self.fit_materials.is_needed(cells):
            basis, correction = fixed, self.fit_materials(cells)
            for remaining in reversed(range(self.patterns.tuning.passes - 1)):
                found, cells = self._pass(measurement, found, correction, _UNSETTLED if remaining else 0)
                correction = self.fit_materials(cells)
        del cells  # before the cube takes its memory

        def cube(tile: Tile) -> Tensor:
            maps, flat_field = found.popleft()
            bands = mix(basis, maps)
            if correction is not None:
                bands += self.patterns.enlarged(tile.cut(correction, CELL), maps, measurement.exposure)
            return bands if flat_field is None else bands.div_(flat_field)

        return self.tiling.stitched(map(cube, self.tiling.tiles))

    def _pass(
        self,
        measurement: Measurement,
        before: deque[_Found] | None = None,
        correction: Tensor | None = None,
        unsettled: float = 0,
    ) -> tuple[deque[_Found], Cells]:
        """Run the method on each tile's frame less that of the correction, which leaves what its basis can hold."""
        found = deque[_Found]()

        def cells(plan: _TilePlan, seen: Measurement) -> Tensor:
            rest, known = seen, None if correction is None else plan.tile.cut(correction, CELL)
            if before and known is not None:
                fine = self.patterns.enlarged(known, before.popleft().maps, seen.exposure)
                frame = seen.frame - plan.patterns.optics.forward(fine)
                frame = frame if seen.weight is None else frame * seen.weight
                rest = seen._replace(frame=frame, noise=seen.noise + unsettled * seen.exposure)
            maps = plan.coefficients(rest)
            found.append(_Found(self.tiling.set_aside(maps), plan.flat_field))
            return self.patterns.cells(plan.patterns, seen, maps, known)

        return found, Cells.of(self.tiling.joined(starmap(cells, self.plans(measurement)), CELL))


def lit_part(optics: Optics) -> Optics:
    """The optics or, if a tenth of the mask is dark, its lit blocks side by side."""
    if min(optics.mask.shape[2:]) < _BLOCK:
        return optics
    blocks = optics.mask[0].unfold(1, _BLOCK, _BLOCK).unfold(2, _BLOCK, _BLOCK).flatten(1, 2)
    quarters = F.avg_pool2d(blocks.mean(0), _BLOCK // 2).flatten(1)
    lit = quarters.amin(1) > _LIT * quarters.square().sum() / quarters.sum()
    if not 0 < lit.float().mean() < 0.9:
        return optics
    return optics.with_mask(blocks[:, lit].transpose(1, 2).flatten(2)[None])
