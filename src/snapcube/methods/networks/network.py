"""What the trainer needs of a network."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic

import numpy as np
import torch
from torch import Tensor, nn

from snapcube.methods.method import Rig
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics


class Network(nn.Module, ABC, Generic[Rig]):
    """A `Method` that learns."""

    config: Any  # a dataclass, stored with the weights
    margin: int
    tile_pixels: int
    rig_bytes: int
    precision = torch.float32  # of the learned layers; the physics stays in float32

    @abstractmethod
    def rig(self, optics: Optics, positions: np.ndarray, sample: Optics) -> Rig: ...

    @abstractmethod
    def forward(self, rig: Rig, measurement: Measurement) -> Tensor: ...

    @abstractmethod
    def loss(self, rig: Rig, measurement: Measurement, truth: Tensor) -> Tensor: ...

    @abstractmethod
    def repeated(self) -> Iterable[nn.Module]:
        """The layers that do most of the work. They are alike, so that compiling one serves for the others."""


def autocast(like: Tensor, precision: torch.dtype) -> torch.autocast:
    """Learned layers run at `precision` inside this."""
    return torch.autocast(like.device.type, torch.bfloat16, enabled=precision == torch.bfloat16, cache_enabled=False)


def fastest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the device has instructions for it. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
