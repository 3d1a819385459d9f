"""What the fast networks for the two kinds of camera share."""

from collections.abc import Iterable

from torch import Tensor, nn

from snapcube.methods.method import Rig
from snapcube.methods.networks.fast.layers import NARROW, WIDE, FastConfig, Hidden, Writer
from snapcube.methods.networks.network import Network, autocast
from snapcube.physics.measurement import Measurement

CELL = 8  # scenes are padded to multiples of this


class Unfolding(Network[Rig]):
    """Stages that each see the estimate and its back-projected residual, and correct the estimate."""

    margin, tile_pixels, cached_pixels = 16, 200_000, 2**20

    def __init__(self, config: FastConfig, stages: Iterable[nn.Module]) -> None:
        super().__init__()
        self.config, self.stages = config, nn.ModuleList(stages)
        self.details = Writer(config.fine, WIDE, gain=0.03)

    def loss(self, rig: Rig, measurement: Measurement, truth: Tensor) -> Tensor:
        """The root of each crop's RMSE: close to PSNR, so that easy crops and cameras count as much as hard ones."""
        return ((self(rig, measurement) - truth).square().mean((1, 2, 3)) + 1e-6).pow(0.25).mean()

    def repeated(self) -> nn.ModuleList:
        return self.stages

    def widened(self, estimate: Tensor, hidden: Hidden) -> Tensor:
        """With the finer half of the basis, which is too faint to measure but follows from the rest of a spectrum."""
        with autocast(estimate, self.precision):
            wide = self.details(hidden[0])
        wide[:, :NARROW].add_(estimate)
        return wide


def opinion(hidden: Hidden, gain: Tensor) -> Tensor:
    """The first hidden map, at 1/2 resolution: there the CNN steers the next step of the physics."""
    return hidden[0][:, :1].contiguous() * gain
