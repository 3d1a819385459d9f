"""MG-S2MLPNet. docs/paper.md lists what we chose where the paper is silent."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import torch
from torch import Tensor, nn

from snapcube.errors import SnapcubeError
from snapcube.methods.network import Network, autocast
from snapcube.methods.networks.s2mlp import blocks
from snapcube.methods.networks.s2mlp.blocks import linear
from snapcube.physics.maps import inpaint, mix
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.settings import Between

_MODULES_PER_LEVEL = 2
_LEAST_COVERAGE = 0.1
_BRIGHTNESS = 0.5  # the exposure of the frames that the layers see; the shipped weights depend on it
# The benchmark's filters: how much their responses to each basis spectrum differ, over their mean transmission.
_BANDS, _CONTRASTS, _TOLERANCE = 28, (0.088, 0.104, 0.109, 0.108, 0.089, 0.073, 0.058, 0.043), 0.15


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


class GuidedPlan(NamedTuple):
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


class MaskGuidedS2MLP(Network[GuidedPlan]):
    name, Config = "s2mlp", S2MLPConfig
    plan_bytes = 1500
    static = one_camera = True

    def __init__(self, config: S2MLPConfig, physics: type[Optics], bands: int) -> None:
        super().__init__(config, physics, bands)
        self.dispersed = physics.disperses
        channels, levels = config.channels, config.levels
        self.stem = nn.Conv2d(bands if self.dispersed else 1, channels, 3, padding=1)
        self.mask_stem = linear(bands, channels) if config.mask_branch else None
        self.guided = nn.ModuleList(GuidedModule(config, index) for index in range(_MODULES_PER_LEVEL * levels))
        self.fusions = nn.ModuleList(linear(level * channels, channels) for level in range(2, levels) if config.fusion)
        self.early_heads = nn.ModuleList(linear(channels, bands) for _ in range(levels - 1) if config.alpha)
        self.head = nn.Conv2d(channels, bands, 3, padding=1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def obstacle(self, optics: Optics) -> str | None:
        if optics.bands == optics.mask.shape[1] == _BANDS:
            responses = mix(optics.basis().T, optics.mask)
            contrasts = responses.std((0, 2, 3), correction=0) / responses[:, 0].mean()
            if contrasts.allclose(torch.tensor(_CONTRASTS), rtol=_TOLERANCE):
                return None
        return "they are for the benchmark's 28-band Fabry-Perot filters alone"

    def prepare(self, optics: Optics, reference: Optics) -> GuidedPlan:
        level = reference.mask.max()
        optics = optics.with_mask(optics.mask / level)
        if self.mask_stem is None:
            return GuidedPlan(optics, level, [None] * len(self.guided))
        with autocast(level, self.precision):
            features = self.mask_stem(optics.mask.expand(-1, optics.bands, -1, -1))
            return GuidedPlan(optics, level, [module.mask(features) for module in self.guided])  # type: ignore[operator]

    def forward(self, plan: GuidedPlan, measurement: Measurement) -> Tensor:
        cube = self._predict(self.head, self._levels(plan, measurement)[-1], plan, measurement)
        if measurement.weight is None:
            return cube
        # The network knows nothing of missing pixels, so a second pass has them as the first would have lit them.
        frame = torch.lerp(plan.optics.forward(cube) * plan.level, measurement.frame, measurement.weight)
        return self.forward(plan, measurement._replace(frame=frame, weight=None))

    def loss(self, plan: GuidedPlan, measurement: Measurement, truth: Tensor) -> Tensor:
        """The last level's dual-domain loss, plus alpha times each other level's."""

        def dual_domain(head: nn.Module, features: Tensor) -> Tensor:
            cube = self._predict(head, features, plan, measurement)
            residual = (measurement.frame / plan.level - plan.optics.forward(cube)) * (2 / plan.optics.bands)
            residual = residual if measurement.weight is None else residual * measurement.weight
            errors = _mean_square(cube - truth) + self.config.projection_loss * _mean_square(residual)
            return (errors if self.config.error == "squared" else (errors + 1e-6).sqrt()).mean()

        *early, last = self._levels(plan, measurement)
        return dual_domain(self.head, last) + self.config.alpha * sum(map(dual_domain, self.early_heads, early))

    def repeated(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, GuidedModule | MaskModule)]

    def _levels(self, plan: GuidedPlan, measurement: Measurement) -> list[Tensor]:
        frame = measurement.frame * (_BRIGHTNESS / measurement.exposure)
        if measurement.weight is not None:
            flat = plan.optics.coverage() + _LEAST_COVERAGE
            frame = inpaint(frame / flat, measurement.weight) * flat
        # The stem and the heads stay in float32: rounding the frame and the cube would cost 0.06 dB.
        features = self.stem(plan.optics.windows(frame) if self.dispersed else frame).to(self.precision)
        with autocast(frame, self.precision):
            levels: list[Tensor] = []
            for index, (module, context) in enumerate(zip(self.guided, plan.contexts, strict=True)):
                if self.fusions and len(levels) >= 2 and index % _MODULES_PER_LEVEL == 0:
                    features = self.fusions[len(levels) - 2](torch.cat(levels, 1))
                features = module(features, context)
                if (index + 1) % _MODULES_PER_LEVEL == 0:
                    levels.append(features)
        return levels

    def _predict(self, head: nn.Module, features: Tensor, plan: GuidedPlan, measurement: Measurement) -> Tensor:
        """The network sees frames of one brightness, so its result is scaled back to the frame's."""
        return head(features.float()) * (2 * measurement.exposure / (_BRIGHTNESS * plan.level * plan.optics.bands))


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
