"""What a method that learns adds."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor, nn

from snapcube.methods.method import Method, Plan
from snapcube.physics.measurement import Measurement
from snapcube.physics.optics import Optics

_LEAST_ERROR = 1e-6  # a crop's mean square, which keeps the gradient of its root finite


class Network(Method[Plan]):
    learned = True
    any_bands = False  # whether one set of weights serves other bands and shifts than those it was built for
    cell = 1  # it pads scenes to multiples of this
    precision = torch.float32  # of the learned layers; the physics stays in float32
    one_camera = False  # whether its shipped weights give nonsense beyond the camera that they learned

    def place(self, device: torch.device) -> Self:
        self.precision = fastest_precision(device)
        return self.to(device)

    def loss(self, plan: Plan, measurement: Measurement, truth: Tensor) -> Tensor:
        return root_rmse((self(plan, measurement) - truth).square().mean((1, 2, 3)))

    def repeated(self) -> Iterable[nn.Module]:
        """The layers that do most of the work. They are alike, so that compiling one serves for the others."""
        return [self]

    def settings(self) -> dict[str, Any]:
        """The [network] table that builds it."""
        return asdict(self.config)

    def grown(self, settings: dict[str, Any]) -> Self:
        """With its trained weights, as much nearer to this [network] table as it can grow or shrink."""
        return self

    def obstacle(self, optics: Optics) -> str | None:
        """What puts a camera with these central optics outside its shipped weights' training, if anything."""
        return None


def root_rmse(mean_squares: Tensor) -> Tensor:
    """The root of each crop's RMSE: close to PSNR, so that easy crops and cameras count as much as hard ones."""
    return (mean_squares + _LEAST_ERROR).pow(0.25).mean()


def autocast(like: Tensor, precision: torch.dtype) -> torch.autocast:
    """Learned layers run at `precision` inside this."""
    return torch.autocast(like.device.type, torch.bfloat16, enabled=precision == torch.bfloat16, cache_enabled=False)


def fastest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the device has instructions for it. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32
