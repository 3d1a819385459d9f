"""A method made ready for one tile of one camera."""

import numpy as np
from torch import Tensor

from snapcube.methods.method import Method, SubspaceMethod
from snapcube.methods.refinement import Refinement
from snapcube.physics.evenness import evened
from snapcube.physics.maps import mix
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.reconstruction.tiles import Tile


class PlainRun:
    """Gives the tile's bands."""

    def __init__(self, method: Method, optics: Optics, positions: np.ndarray, sample: Optics) -> None:
        self.method, self.rig = method, method.rig(optics, positions, sample)

    def part(self, measurement: Measurement) -> tuple[Tensor, None]:
        return self.whole(measurement), None

    def whole(self, measurement: Measurement) -> Tensor:
        return self.method(self.rig, measurement)


class RefinedRun:
    """Gives the tile's coefficients, and what it shows of the basis that they belong on."""

    def __init__(
        self,
        method: SubspaceMethod,
        optics: Optics,
        positions: np.ndarray,
        sample: Optics,
        refinement: Refinement,
        tile: Tile,
    ) -> None:
        optics, self.shading = evened(optics, sample)
        self.method, self.rig = method, method.rig(optics, positions, sample)
        self.refinement, self.refinement_rig = refinement, refinement.rig(optics, tile.rows.inner, tile.columns.inner)

    def part(self, measurement: Measurement) -> tuple[Tensor, Tensor]:
        coefficients = self.method.coefficients(self.rig, measurement)
        evidence = self.refinement.evidence(self.refinement_rig, measurement, coefficients)
        return coefficients if self.shading is None else coefficients / self.shading, evidence

    def whole(self, measurement: Measurement) -> Tensor:
        """The cube, if this tile is the only one."""
        coefficients, evidence = self.part(measurement)
        return mix(self.refinement.basis(evidence), coefficients)


def rig_bytes(method: Method) -> int:
    """About what a run of this method keeps for each pixel."""
    return method.rig_bytes + Refinement.rig_bytes * isinstance(method, SubspaceMethod)
