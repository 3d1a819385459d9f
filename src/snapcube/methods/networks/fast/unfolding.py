"""What the fast networks for the two kinds of camera share."""

import re
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from snapcube.methods.guided_filter import Smoothing, guided_filter
from snapcube.methods.network import Network, root_rmse
from snapcube.methods.networks.fast.layers import Conditioning, FastConfig, Hidden
from snapcube.methods.spectral_fit.patterns import Patterns
from snapcube.methods.subspace import Plan, SubspaceMethod
from snapcube.physics.maps import mix
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics
from snapcube.physics.spectra import RANK

CELL = 8  # scenes are padded to multiples of this
FEATURES = 5  # numbers that describe a camera
FEATURE_LIMIT = 2  # each is within plus or minus this

# Untrained, the guided filter has a strength of 1 / (1 + _RESISTANCE), and these settings.
_RESISTANCE, _EPSILON, _NOISE, _LIMIT = 1.5, 1e-3, 3e-4, 0.02
_INNER = (".first.", "high_pass")  # layers that reach the estimate only through others
# What files call these layers.
_STORED = {"conditioning": "dials", "smoothing": "palette", "denoiser": "refiner", "read_gradient": "read_evidence"}


class Unfolding(SubspaceMethod[Plan], Network[Plan]):
    """Stages that each see the estimate and its back-projected residual, and correct the estimate."""

    Config = FastConfig
    conditioning: Conditioning
    tile_pixels, plan_bytes, cell = 200_000, 80 + Patterns.plan_bytes, CELL
    any_bands = static = True

    def __init__(self, config: FastConfig, physics: type[Optics], bands: int, stages: Iterable[nn.Module]) -> None:
        super().__init__(config, physics, bands)
        self.stages = nn.ModuleList(stages)
        self.smoothing = Conditioning(FEATURES, 1, strength=RANK, epsilon=1, noise=RANK, limit=1)
        self.register_state_dict_post_hook(_to_stored_names)
        self.register_load_state_dict_pre_hook(_from_stored_names)

    def loss(self, plan: Plan, measurement: Measurement, truth: Tensor) -> Tensor:
        target = mix(plan.basis.T / truth.shape[1], truth)  # errors are the same on the basis, and cheaper
        beyond = torch.linalg.vector_norm(truth, dim=(1, 2, 3)).square() / truth[0].numel() - _energy(target)
        return root_rmse(_energy(self.coefficients(plan, measurement) - target) + beyond.clamp(min=0))

    def grown(self, settings: dict[str, Any]) -> Self:
        """Less its last stages, or with copies of the last that take plain steps and whose CNNs change nothing yet."""
        if (stages := settings.get("stages", len(self.stages))) == len(self.stages):
            return self
        grown, last = deepcopy(self), deepcopy(self.stages[-1])
        for name, weight in last.named_parameters():
            if not any(inner in name for inner in _INNER):
                weight.data.zero_()
        grown.config = replace(self.config, stages=stages)
        grown.stages = grown.stages[:stages].extend(deepcopy(last) for _ in range(stages - len(self.stages)))
        grown.conditioning.resize(len(self.stages), stages)
        return grown

    def repeated(self) -> nn.ModuleList:
        return self.stages

    def _smoothed(self, estimate: Tensor, features: Tensor, relative_noise: Tensor) -> Tensor:
        strength, epsilon, noise, limit = (part[0] for part in self.smoothing(features, relative_noise).values())
        share = strength / (strength + _RESISTANCE)
        return guided_filter(estimate, Smoothing(share, _EPSILON * epsilon**2, _NOISE * noise**2, _LIMIT * limit))


def gate(hidden: Hidden, gain: Tensor) -> Tensor:
    """The first hidden map, at 1/2 resolution: there the CNN steers the next step of the physics."""
    return hidden[0][:, :1].contiguous() * gain


def _energy(coefficients: Tensor) -> Tensor:
    """The mean square of each cube."""
    return coefficients.square().mean((1, 2, 3)) * coefficients.shape[1]


def _to_stored_names(network: nn.Module, tensors: dict[str, Tensor], *_: object) -> None:
    _rename(tensors, _STORED)


def _from_stored_names(network: nn.Module, tensors: dict[str, Tensor], *_: object) -> None:
    _rename(tensors, {stored: name for name, stored in _STORED.items()})


def _rename(tensors: dict[str, Tensor], names: dict[str, str]) -> None:
    for key in list(tensors):
        tensors[re.sub(r"\w+", lambda word: names.get(word[0], word[0]), key)] = tensors.pop(key)
