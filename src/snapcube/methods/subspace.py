"""Methods that find a few coefficient maps on smooth spectra, which are then fitted to the whole frame."""

from abc import abstractmethod
from collections import deque
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.methods.basis_fit import BasisFit, FitPlan
from snapcube.methods.method import Method, Solve
from snapcube.methods.tiling import Tile, Tiling
from snapcube.physics.maps import mix
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.spectra import RANK

_BLOCK = 32  # pixels
_LIT = 0.3  # of a mask's typical transmission: a block with any darker quarter lies beyond a field stop
_SMALLEST_SIDE = 16  # of a scene that shows its finer spectra


class HasBasis(Protocol):
    @property
    def basis(self) -> Tensor: ...


Plan = TypeVar("Plan", bound=HasBasis)


class _TilePlan(NamedTuple):
    coefficients: Solve
    flat_field: Tensor | None
    fit: FitPlan | None


class SubspaceMethod(Method[Plan]):
    """x = B c, for the RANK spectra B of `Optics.basis`."""

    @abstractmethod
    def coefficients(self, plan: Plan, measurement: Measurement) -> Tensor:
        """c: batch x RANK x rows x columns, in the frames' units."""

    def forward(self, plan: Plan, measurement: Measurement) -> Tensor:
        return mix(plan.basis, self.coefficients(plan, measurement))

    def bind(self, tiling: Tiling) -> Solve:
        """Tiles add up their normal equations, and so share one fitted basis."""
        reference = lit_part(tiling.reference.flat_fielded(tiling.reference)[0])
        fittable = reference.bands >= RANK and min(tiling.rows, tiling.columns) >= _SMALLEST_SIDE
        fit, fixed_basis = BasisFit(reference) if fittable else None, reference.basis()

        def prepare(optics: Optics, tile: Tile) -> _TilePlan:
            optics, flat_field = optics.flat_fielded(reference)
            coefficients = tiling.replayed(partial(self.coefficients, self.prepare(optics, reference)), self.static)
            return _TilePlan(coefficients, flat_field, fit.prepare(optics, tile) if fit else None)

        def solve(measurement: Measurement) -> Tensor:
            maps, equations = deque[Tensor](), []
            for plan, seen in plans(measurement):
                found = plan.coefficients(seen)
                maps.append(found if plan.flat_field is None else found / plan.flat_field)
                if fit and plan.fit:
                    equations.append(fit.normal_equations(plan.fit, seen, found))
            basis = fit.basis(torch.stack(equations).sum(0)) if fit else fixed_basis
            return tiling.stitched(mix(basis, maps.popleft()) for _ in tiling.tiles)

        plans = tiling.planned(prepare, self.plan_bytes)
        return solve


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
