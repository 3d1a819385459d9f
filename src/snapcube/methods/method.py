"""What a solver or a network offers the reconstructor."""

from typing import Protocol, TypeVar

import numpy as np
from torch import Tensor

from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics

Rig = TypeVar("Rig")


class Method(Protocol[Rig]):
    """A method works in two steps: `rig` once for a camera or a tile of it, then a call for each frame."""

    margin: int  # pixels of context that a tile needs
    tile_pixels: int  # the size of tile that suits it
    cached_pixels: int  # for how much of a scene its rigs may be kept: under 200 MB

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> Rig:
        """All that depends on the camera alone. Camera-wide statistics come from `sample`, so that tiles agree."""

    def __call__(self, rig: Rig, measurement: Measurement) -> Tensor:
        """The cubes, in the frames' units."""
