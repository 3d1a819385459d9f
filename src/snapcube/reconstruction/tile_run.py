"""A method made ready for one tile of one camera. `shading` is what was taken out of its mask to even it."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from snapcube.methods.method import Method, SubspaceMethod
from snapcube.methods.refinement import Refinement, RefinementRig
from snapcube.physics.maps import mix
from snapcube.physics.measurement import Measurement


@dataclass
class PlainRun:
    """Gives the tile's bands."""

    method: Method
    rig: Any
    shading: Tensor | None

    def part(self, measurement: Measurement) -> tuple[Tensor, None]:
        return self.whole(measurement), None

    def whole(self, measurement: Measurement) -> Tensor:
        return _unshaded(self.method(self.rig, measurement), self.shading)


@dataclass
class RefinedRun:
    """Gives the tile's coefficients, and what it shows of the basis that they belong on."""

    method: SubspaceMethod
    rig: Any
    shading: Tensor | None
    refinement: Refinement
    refinement_rig: RefinementRig

    def part(self, measurement: Measurement) -> tuple[Tensor, Tensor]:
        coefficients = self.method.coefficients(self.rig, measurement)
        evidence = self.refinement.evidence(self.refinement_rig, measurement, coefficients)
        return _unshaded(coefficients, self.shading), evidence

    def whole(self, measurement: Measurement) -> Tensor:
        """The cube, if this tile is the only one."""
        coefficients, evidence = self.part(measurement)
        return mix(self.refinement.basis(evidence), coefficients)


def rig_bytes(method: Method) -> int:
    """About what a run of this method keeps for each pixel."""
    return method.rig_bytes + Refinement.rig_bytes * isinstance(method, SubspaceMethod)


def _unshaded(maps: Tensor, shading: Tensor | None) -> Tensor:
    return maps if shading is None else maps / shading
