"""MG-S2MLPNet. docs/paper.md lists what we chose where the paper is silent."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from snapcube.errors import SnapcubeError
from snapcube.methods.networks.network import Network, autocast
from snapcube.methods.networks.s2mlp import blocks
from snapcube.methods.networks.s2mlp.blocks import linear
from snapcube.physics.maps import inpaint
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.settings import Between

_MODULES_PER_LEVEL = 2


@dataclass(frozen=True)
class S2MLPConfig:
    channels: Annotated[int, Between(4, 256)] = 56
    levels: Annotated[int, Between(1, 16)] = 3
    step: Annotated[int, Between(1, 63)] = 11
    block: Literal["s2mlp", "resblock", "swin", "spectral-attention"] = "s2mlp"
    mask_branch: bool = True
    fusion: bool = True
    projection_loss: bool = True
    alpha: Annotated[float, Between(0, 10)] = 0.2  # the weight of deep supervision; 0 turns it off
    error: Literal["squared", "root"] = "squared"  # the paper's loss, or each crop's root of it


class GuidedRig(NamedTuple):
    optics: Optics
    level: Tensor  # the mask's largest value
    contexts: list[Tensor | None]  # one for each mask-guided module


class MaskModule(nn.Module):
    """The paper's AMMM."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project, self.skip = linear(channels, channels), linear(channels, channels)
        self.depthwise = nn.Conv2d(channels, channels, 5, padding=2, groups=channels)

    def forward(self, mask_features: Tensor) -> Tensor:
        features = self.project(mask_features)
        return features * self.depthwise(features).sigmoid() + self.skip(features)


class GuidedModule(nn.Module):
    def __init__(self, config: S2MLPConfig, index: int) -> None:
        super().__init__()
        channels = config.channels
        if config.mask_branch:
            self.mask, self.guide = MaskModule(channels), linear(channels, channels)
        self.block = _block(config, index)

    def forward(self, features: Tensor, context: Tensor | None) -> Tensor:
        return self.block(features if context is None else self.guide(features * context).add_(features))


class MaskGuidedS2MLP(Network[GuidedRig]):
    margin, tile_pixels, rig_bytes = 32, 2**17, 1500

    def __init__(self, config: S2MLPConfig, bands: int, dispersed: bool) -> None:
        super().__init__()
        self.config, self.dispersed = config, dispersed
        channels, levels = config.channels, config.levels
        self.stem = nn.Conv2d(bands if dispersed else 1, channels, 3, padding=1)
        self.mask_stem = linear(bands, channels) if config.mask_branch else None
        self.guided = nn.ModuleList(GuidedModule(config, index) for index in range(_MODULES_PER_LEVEL * levels))
        self.fusions = nn.ModuleList(linear(level * channels, channels) for level in range(2, levels) if config.fusion)
        self.early_heads = nn.ModuleList(linear(channels, bands) for _ in range(levels - 1) if config.alpha)
        self.head = nn.Conv2d(channels, bands, 3, padding=1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> GuidedRig:
        level = sample.mask.max()
        optics = Optics(optics.mask / level, optics.shifts)
        if self.mask_stem is None:
            return GuidedRig(optics, level, [None] * len(self.guided))
        with autocast(level, self.precision):
            features = self.mask_stem(optics.mask.expand(-1, optics.bands, -1, -1))
            return GuidedRig(optics, level, [module.mask(features) for module in self.guided])  # type: ignore[operator]

    def forward(self, rig: GuidedRig, measurement: Measurement) -> Tensor:
        cube = self._predict(self.head, self._levels(rig, measurement)[-1], rig, measurement)
        if measurement.weight is None:
            return cube
        # The network knows nothing of missing pixels, so a second pass has them as the first would have lit them.
        frame = torch.lerp(rig.optics.forward(cube) * rig.level, measurement.frame, measurement.weight)
        return self.forward(rig, measurement._replace(frame=frame, weight=None))

    def loss(self, rig: GuidedRig, measurement: Measurement, truth: Tensor) -> Tensor:
        """The last level's dual-domain loss, plus alpha times each other level's."""

        def dual_domain(head: nn.Module, features: Tensor) -> Tensor:
            cube = self._predict(head, features, rig, measurement)
            residual = (measurement.frame / rig.level - rig.optics.forward(cube)) * (2 / rig.optics.bands)
            residual = residual if measurement.weight is None else residual * measurement.weight
            errors = _mean_square(cube - truth) + self.config.projection_loss * _mean_square(residual)
            return (errors if self.config.error == "squared" else (errors + 1e-6).sqrt()).mean()

        *early, last = self._levels(rig, measurement)
        return dual_domain(self.head, last) + self.config.alpha * sum(map(dual_domain, self.early_heads, early))

    def repeated(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, GuidedModule | MaskModule)]

    def _levels(self, rig: GuidedRig, measurement: Measurement) -> list[Tensor]:
        frame = measurement.frame / (2 * measurement.exposure)
        if measurement.weight is not None:
            flat = rig.optics.coverage() + 0.1
            frame = inpaint(frame / flat, measurement.weight) * flat
        # The stem and the heads stay in float32: rounding the frame and the cube would cost 0.06 dB.
        features = self.stem(rig.optics.windows(frame) if self.dispersed else frame).to(self.precision)
        with autocast(frame, self.precision):
            levels: list[Tensor] = []
            for index, (module, context) in enumerate(zip(self.guided, rig.contexts, strict=True)):
                if self.fusions and len(levels) >= 2 and index % _MODULES_PER_LEVEL == 0:
                    features = self.fusions[len(levels) - 2](torch.cat(levels, 1))
                features = module(features, context)
                if (index + 1) % _MODULES_PER_LEVEL == 0:
                    levels.append(features)
        return levels

    def _predict(self, head: nn.Module, features: Tensor, rig: GuidedRig, measurement: Measurement) -> Tensor:
        """The network sees frames of one brightness, so its result is scaled back to the frame's."""
        return head(features.float()) * (4 * measurement.exposure / (rig.level * rig.optics.bands))


def _mean_square(maps: Tensor) -> Tensor:
    return maps.square().mean((1, 2, 3))


def _block(config: S2MLPConfig, index: int) -> nn.Module:
    channels = config.channels
    if config.block == "s2mlp":
        return blocks.MixerBlock(channels, blocks.SpatialMLP(channels, config.step))
    if config.block == "resblock":
        return blocks.ResBlock(channels)
    if channels % 4:
        raise SnapcubeError(f"attention has 4 heads, so channels must be a multiple of 4, not {channels}")
    mixer = (
        blocks.WindowAttention(channels, index % 2 == 1)
        if config.block == "swin"
        else blocks.SpectralAttention(channels)
    )
    return blocks.MixerBlock(channels, mixer)
