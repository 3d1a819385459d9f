"""The learned parts of the fast network. The shipped weights depend on every constant in this folder."""

from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from snapcube.physics.maps import shrink
from snapcube.physics.spectra import RANK
from snapcube.settings import Between

Hidden = tuple[Tensor, ...]  # at each resolution, finest first; empty before the first stage
Factors = dict[str, Tensor]  # conditioning: each is batch x size x 1 x 1, or that for every stage

# These parameters are scaled down where they are used, so that they learn more slowly.
_BIAS_RATE = _WRITER_RATE = _SLOPE_RATE = 0.3
_POOLING_RATE = 0.2
_FAINT_NOISE, _HEAVY_NOISE = 0.004, 0.03  # relative to the exposure


@dataclass(frozen=True)
class FastConfig:
    stages: Annotated[int, Between(1, 32)] = 5
    fine: Annotated[int, Between(4, 256)] = 24  # hidden channels at 1/2 resolution
    coarse: Annotated[int, Between(4, 256)] = 32  # at 1/4
    deep: Annotated[int, Between(0, 256)] = 0  # and at 1/8, if any
    wide: bool = True  # whether the second layer at 1/4 is 3 x 3, and not 1 x 1


class Denoiser(nn.Module):
    """A small U-Net without full-resolution layers, whose hidden state is carried on to the next stage."""

    def __init__(self, config: FastConfig, gain: float) -> None:
        super().__init__()
        fine, coarse, self.gain = config.fine, config.coarse, gain
        # Two layers are quicker than joining their inputs.
        self.read_estimate = _layer(nn.Conv2d, RANK, fine, 2, gain=0.7)
        self.read_gradient = _layer(nn.Conv2d, RANK, fine, 2, gain=0.7)
        self.down = _layer(nn.Conv2d, fine, coarse, 2)
        self.deep = Deep(coarse, config.deep) if config.deep else None
        self.coarse = Residual(coarse, last_size=3 if config.wide else 1)
        self.up = _layer(nn.ConvTranspose2d, coarse, fine, 2, gain=0.5)
        self.fine = Residual(fine, last_size=1)
        self.write = Writer(fine)

    def forward(self, estimate: Tensor, gradient: Tensor, bias: Tensor, hidden: Hidden) -> tuple[Tensor, Hidden]:
        """A change to the estimate. `gradient` is the back-projected residual, and is amplified by `gain`."""
        fine = self.read_estimate(estimate).add_(self.read_gradient(gradient), alpha=self.gain)
        fine = fine.add_(hidden[0]) if hidden else fine
        coarse = self.down(fine).add_(bias.log().to(fine.dtype), alpha=_BIAS_RATE)  # a sum of two types is far slower
        coarse, deep = coarse.add_(hidden[1]) if hidden else coarse, hidden[2:]
        if self.deep is not None:
            coarse, deep = self.deep(coarse, deep)
        coarse = self.coarse(coarse)
        fine = self.fine(self.up(coarse).add_(fine))
        return self.write(fine), (fine, coarse, *deep)


class Deep(nn.Module):
    """A detour through half the resolution."""

    def __init__(self, outer: int, inner: int) -> None:
        super().__init__()
        self.down = _layer(nn.Conv2d, outer, inner, 2)
        self.block = Residual(inner, last_size=1)
        self.up = _layer(nn.ConvTranspose2d, inner, outer, 2, gain=0.5)

    def forward(self, features: Tensor, hidden: Hidden) -> tuple[Tensor, Hidden]:
        inner = self.down(features)
        inner = self.block(inner.add_(hidden[0]) if hidden else inner)
        return self.up(inner).add_(features), (inner,)


class Residual(nn.Module):
    def __init__(self, channels: int, last_size: int) -> None:
        super().__init__()
        self.first = _layer(nn.Conv2d, channels, channels, 3)
        self.last = _layer(nn.Conv2d, channels, channels, last_size, gain=0.5)

    def forward(self, features: Tensor) -> Tensor:
        return self.last(self.first(features).relu_()).add_(features)


class Writer(nn.Module):
    """From the hidden state to float32 maps at full resolution."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.weight = _layer(nn.ConvTranspose2d, inputs, RANK, 2, gain=0.1).weight

    def forward(self, fine: Tensor) -> Tensor:
        return F.conv_transpose2d(fine, _WRITER_RATE * self.weight, stride=2).float()


class Pooling(nn.Module):
    """A learned blur of each map, at 1/4 resolution."""

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.kernels = nn.Parameter(start.repeat(RANK, 1, 1, 1) / _POOLING_RATE)

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(shrink(maps), _POOLING_RATE * self.kernels, padding=self.kernels.shape[2] // 2, groups=RANK)


class Conditioning(nn.Module):
    """Each stage's step sizes, gains and biases: exp(b + W f), for features f of the camera and the noise."""

    def __init__(self, features: int, stages: int, **sizes: int) -> None:
        super().__init__()
        self.sizes = sizes
        self.base = nn.Parameter(torch.zeros(stages, 1, sum(sizes.values())))
        self.slopes = nn.Parameter(torch.zeros(stages, features + 2, sum(sizes.values())))

    def resize(self, before: int, after: int) -> None:
        """For another number of stages. New ones' factors are all 1, and any closing step keeps its own."""
        for weight in self.parameters():
            new = weight.new_zeros(max(after - before, 0), *weight.shape[1:])
            weight.data = torch.cat([weight[: min(before, after)], new, weight[before:]]).data

    def forward(self, features: Tensor, relative_noise: Tensor) -> Factors:
        # Two more features from 0 to about 1.
        faint, heavy = (relative_noise / _FAINT_NOISE).square().log1p() / 6, (relative_noise / _HEAVY_NOISE).log1p() / 2
        noise = torch.cat([faint, heavy], 1).flatten(1).clamp(max=2)
        known = torch.cat([features.expand(len(noise), -1), noise], 1)
        factors = (self.base + _SLOPE_RATE * known @ self.slopes).exp()[..., None, None]
        return dict(zip(self.sizes, factors.split(list(self.sizes.values()), 2), strict=True))


def by_stage(factors: Factors) -> list[Factors]:
    return [dict(zip(factors, stage, strict=True)) for stage in zip(*map(Tensor.unbind, factors.values()), strict=True)]


def _layer(
    kind: type[nn.Conv2d | nn.ConvTranspose2d], inputs: int, outputs: int, size: int, gain: float = 1
) -> nn.Conv2d | nn.ConvTranspose2d:
    """A channels-last layer without bias. One of size 2 changes the resolution."""
    layer = kind(inputs, outputs, size, stride=2 if size == 2 else 1, padding=(size - 1) // 2, bias=False)
    layer.weight.data = (gain * layer.weight.data).to(memory_format=torch.channels_last)
    return layer
