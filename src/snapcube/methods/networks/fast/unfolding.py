"""What the fast networks for the two kinds of camera share."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn

from snapcube.methods.networks.fast.layers import Dials, FastConfig, Hidden
from snapcube.methods.networks.network import Network
from snapcube.methods.palette import Hold, on_palette
from snapcube.physics.maps import mix
from snapcube.physics.measurement import Measurement
from snapcube.physics.subspace import NARROW

CELL = 8  # scenes are padded to multiples of this
TRAITS = 5  # numbers that describe a camera to the dials


class _HasBasis(Protocol):
    @property
    def basis(self) -> Tensor: ...


Rig = TypeVar("Rig", bound=_HasBasis)


class Unfolding(Network[Rig]):
    """Stages that each see the estimate and its back-projected residual, and correct the estimate."""

    tile_pixels, rig_bytes = 200_000, 80

    def __init__(self, config: FastConfig, stages: Iterable[nn.Module]) -> None:
        super().__init__()
        self.config, self.stages = config, nn.ModuleList(stages)
        self.palette = Dials(TRAITS, 1, pull=NARROW, edge=1, colour=NARROW, limit=1)

    @abstractmethod
    def coefficients(self, rig: Rig, measurement: Measurement) -> Tensor: ...

    def forward(self, rig: Rig, measurement: Measurement) -> Tensor:
        return mix(rig.basis, self.coefficients(rig, measurement))

    def loss(self, rig: Rig, measurement: Measurement, truth: Tensor) -> Tensor:
        """The root of each crop's RMSE: close to PSNR, so that easy crops and cameras count as much as hard ones."""
        target = mix(rig.basis.T / truth.shape[1], truth)  # errors are the same on the basis, and cheaper
        beyond = torch.linalg.vector_norm(truth, dim=(1, 2, 3)).square() / truth[0].numel() - _energy(target)
        return (_energy(self.coefficients(rig, measurement) - target) + beyond.clamp(min=0) + 1e-6).pow(0.25).mean()

    def repeated(self) -> nn.ModuleList:
        return self.stages

    def _on_palette(self, estimate: Tensor, traits: Tensor, relative_noise: Tensor) -> Tensor:
        pull, edge, colour, limit = self.palette(traits, relative_noise)[0].values()
        return on_palette(estimate, Hold(pull / (pull + 1.5), 1e-3 * edge**2, 3e-4 * colour**2, 0.02 * limit))


def _energy(coefficients: Tensor) -> Tensor:
    """The mean square of each cube."""
    return coefficients.square().mean((1, 2, 3)) * coefficients.shape[1]


def opinion(hidden: Hidden, gain: Tensor) -> Tensor:
    """The first hidden map, at 1/2 resolution: there the CNN steers the next step of the physics."""
    return hidden[0][:, :1].contiguous() * gain
