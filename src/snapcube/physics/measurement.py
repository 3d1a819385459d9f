"""What every method is given besides the optics."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

WIDEST_RANGE = 4  # of exposures that one pass serves well
_SAMPLES = 4096
_BRIGHTEST_SHARE = 0.08  # of the pixels, which lamps may cover
_HEADROOM = 1.5  # of the cap over the rest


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
    return (light.div_(total).square_().sum((1, 2, 3), keepdim=True) * total).clamp(min=1e-30)


def robust_exposure(frame: Tensor) -> Tensor:
    """The exposure of one frame with its highlights capped, from a sample."""
    sample = frame.flatten()[torch.from_numpy(_places(frame.numel()))].abs()
    cap = _HEADROOM * sample.topk(int(_BRIGHTEST_SHARE * len(sample)) + 1).values[-1]
    return exposure_of(sample.minimum(cap).view(1, 1, 1, -1))


@lru_cache(8)
def _places(pixels: int) -> np.ndarray:
    """Golden-ratio steps, which fall in step with no mosaic."""
    return np.sort((np.arange(min(pixels, _SAMPLES)) * (5**0.5 - 1) / 2 % 1 * pixels).astype(np.int64))
