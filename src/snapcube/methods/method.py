"""What a solver or a network offers the reconstructor."""

from typing import Protocol, TypeVar, runtime_checkable

import numpy as np
from torch import Tensor

from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics

Rig = TypeVar("Rig")


class Method(Protocol[Rig]):
    """A method works in two steps: `rig` once for a camera or a tile of it, then a call for each frame."""

    margin: int  # pixels of context that a tile needs
    tile_pixels: int  # the size of tile that suits it
    rig_bytes: int  # about what its rig holds for each pixel

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> Rig:
        """All that depends on the camera alone. Camera-wide statistics come from `sample`, so that tiles agree."""

    def __call__(self, rig: Rig, measurement: Measurement) -> Tensor:
        """The cubes, in the frames' units."""


@runtime_checkable
class SubspaceMethod(Method[Rig], Protocol):
    """One whose cubes are maps on `camera_basis`, which can then be fitted to the scene."""

    def coefficients(self, rig: Rig, measurement: Measurement) -> Tensor:
        """Those maps, in the frames' units."""
