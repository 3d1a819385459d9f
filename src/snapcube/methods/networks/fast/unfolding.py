"""What the fast network is made of, for either kind of camera."""

from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from snapcube.methods.method import Rig
from snapcube.methods.networks.network import Network
from snapcube.physics.measurement import Measurement
from snapcube.settings import Between

Hidden = tuple[Tensor, Tensor] | None  # at 1/2 and 1/4 resolution


@dataclass(frozen=True)
class FastConfig:
    coefficients: Annotated[int, Between(5, 32)] = 8  # size of the spectral basis
    stages: Annotated[int, Between(1, 32)] = 6
    fine: Annotated[int, Between(4, 256)] = 24  # hidden channels at 1/2 resolution
    coarse: Annotated[int, Between(4, 256)] = 32  # and at 1/4


class Unfolding(Network[Rig]):
    """Stages that each see the estimate and its back-projected residual, and correct the estimate."""

    margin, tile_pixels, cached_pixels = 24, 200_000, 2**21

    def __init__(self, config: FastConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self.config = config
        self.stages = nn.ModuleList(Stage(inputs, outputs, config.fine, config.coarse) for _ in range(config.stages))
        self.stages.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss(self, rig: Rig, measurement: Measurement, truth: Tensor) -> Tensor:
        """The root of each crop's RMSE: close to PSNR, so that easy crops and cameras count as much as hard ones."""
        return ((self(rig, measurement) - truth).square().mean((1, 2, 3)) + 1e-6).pow(0.25).mean()


class Stage(nn.Module):
    """A small U-Net without full-resolution layers, whose hidden state is carried on to the next stage."""

    def __init__(self, inputs: int, outputs: int, fine: int, coarse: int) -> None:
        super().__init__()
        self.read = _layer(nn.Conv2d, inputs, fine, 2)
        self.fine = Residual(fine, last_size=1)
        self.down = _layer(nn.Conv2d, fine, coarse, 2)
        self.coarse = Residual(coarse, last_size=3)
        self.up = _layer(nn.ConvTranspose2d, coarse, fine, 2, gain=0.5)
        self.write = _layer(nn.ConvTranspose2d, fine, outputs, 2, gain=0.1)

    def forward(self, maps: Tensor, gains: Tensor, bias: Tensor, hidden: Hidden) -> tuple[Tensor, Hidden]:
        """`gains` scales each input channel, and `bias` shifts each hidden one."""
        fine = F.conv2d(maps, self.read.weight * gains[:, None, None], bias, stride=2)
        fine = self.fine(fine if hidden is None else fine.add_(hidden[0]))
        coarse = self.down(fine)
        coarse = self.coarse(coarse if hidden is None else coarse.add_(hidden[1]))
        fine = self.up(coarse).add_(fine)
        return F.conv_transpose2d(fine, 0.3 * self.write.weight, stride=2).float(), (fine, coarse)


class Residual(nn.Module):
    def __init__(self, channels: int, last_size: int) -> None:
        super().__init__()
        self.first = _layer(nn.Conv2d, channels, channels, 3)
        self.last = _layer(nn.Conv2d, channels, channels, last_size, gain=0.5)

    def forward(self, features: Tensor) -> Tensor:
        return self.last(self.first(features).relu_()).add_(features)


class Dials(nn.Module):
    """Each stage's step sizes, gains and biases: a linear function of a few traits of the camera and the noise."""

    def __init__(self, traits: int, stages: int, **sizes: int) -> None:
        super().__init__()
        self.sizes = sizes
        self.base = nn.Parameter(torch.zeros(stages, sum(sizes.values())))
        self.slopes = nn.Parameter(torch.zeros(stages, sum(sizes.values()), traits))

    def forward(self, traits: Tensor) -> list[dict[str, Tensor]]:
        values = self.base + self.slopes @ (0.3 * traits)
        return [dict(zip(self.sizes, row.split(list(self.sizes.values())), strict=True)) for row in values]


def noise_traits(relative_noise: Tensor) -> Tensor:
    """Two numbers from 0 to about 1, which rise over faint and over heavy noise."""
    return torch.stack([(relative_noise / 0.004).square().log1p() / 6, (relative_noise / 0.03).log1p() / 2]).clamp(
        max=2
    )


def _layer(
    kind: type[nn.Conv2d | nn.ConvTranspose2d], inputs: int, outputs: int, size: int, gain: float = 1
) -> nn.Conv2d | nn.ConvTranspose2d:
    """A layer without bias. One of size 2 changes the resolution."""
    layer = kind(inputs, outputs, size, stride=2 if size == 2 else 1, padding=(size - 1) // 2, bias=False)
    layer.weight.data *= gain
    return layer
