"""What every method is given besides the optics."""

from typing import NamedTuple

import torch
from torch import Tensor


class Measurement(NamedTuple):
    """A frame, or a tile of one, with how far to trust it. All in the frame's units.

    Noise and exposure describe the whole frame and come from outside, so that tiles agree.
    """

    frame: Tensor  # batch x 1 x rows x columns
    noise: Tensor  # batch x 1 x 1 x 1: root-mean-square deviation
    weight: Tensor | None  # shaped like the frame: 1, or 0 where a pixel is saturated or dead; None if all are 1
    exposure: Tensor  # batch x 1 x 1 x 1: see `exposure_of`

    def cut(self, rows: slice, columns: slice) -> "Measurement":
        weight = None if self.weight is None else self.weight[..., rows, columns]
        return self._replace(frame=self.frame[..., rows, columns], weight=weight)

    def to(self, device: torch.device) -> "Measurement":
        weight = None if self.weight is None else self.weight.to(device)
        return Measurement(self.frame.to(device), self.noise.to(device), weight, self.exposure.to(device))


def exposure_of(frame: Tensor) -> Tensor:
    """The brightness of a frame's lit part: its mean weighted by itself, so that a dark surround does not count."""
    light = frame.abs()
    total = light.sum((1, 2, 3), keepdim=True).clamp(min=1e-30)
    return (light * (light / total)).sum((1, 2, 3), keepdim=True).clamp(min=1e-30)
