"""Sensor noise: how it is added, and how much of it a frame has."""

from dataclasses import dataclass

import torch
from torch import Tensor

from snapcube.errors import SnapcubeError


@dataclass(frozen=True)
class Noise:
    """Shot noise, read noise and quantisation. Each is off by default.

    `shot_bits`: the brightest pixel holds 2 ** shot_bits electrons, as in the field's "11-bit shot noise".
    `read`: the standard deviation of Gaussian noise, as a share of the frame's mean.
    `bit_depth`: the converter's, with its full scale at the brightest pixel.

    All are relative to the frame, so that one setting serves any exposure and any units.
    """

    shot_bits: float | None = None
    read: float = 0.0
    bit_depth: int | None = None

    def __post_init__(self) -> None:
        for name, bits in (("shot_bits", self.shot_bits), ("bit_depth", self.bit_depth)):
            if bits is not None and not 1 <= bits <= 32:
                raise SnapcubeError(f"noise: {name} must be from 1 to 32, not {bits}")
        if not 0 <= self.read <= 1:
            raise SnapcubeError(f"noise: read is a share of the frame's mean, from 0 to 1, not {self.read}")

    def add(self, frame: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A noisy copy of a batch of frames. Gradients pass as if the noise were a constant."""
        if frame.requires_grad:
            return self.add(frame.detach(), generator) + (frame - frame.detach())
        peak, mean = peak_and_mean(frame)
        if self.shot_bits:
            electron = peak / 2**self.shot_bits
            frame = torch.poisson(frame.clamp(min=0) / electron, generator) * electron
        if self.read:
            frame = frame + self.read * mean * torch.empty_like(frame).normal_(generator=generator)
        if self.bit_depth:
            count = peak / (2**self.bit_depth - 1)
            frame = (frame / count).round().clamp(0, 2**self.bit_depth - 1) * count
        return frame

    def deviation(self, frame: Tensor) -> Tensor:
        """Each frame's root-mean-square noise: batch x 1 x 1 x 1."""
        peak, mean = peak_and_mean(frame)
        variance = (self.read * mean) ** 2
        if self.shot_bits:
            variance = variance + mean * peak / 2**self.shot_bits
        if self.bit_depth:
            variance = variance + (peak / (2**self.bit_depth - 1)) ** 2 / 12
        return variance.sqrt()


def peak_and_mean(frame: Tensor) -> tuple[Tensor, Tensor]:
    peak, mean = frame.amax((1, 2, 3), keepdim=True), frame.mean((1, 2, 3), keepdim=True)
    return peak.clamp(min=1e-20), mean.clamp(min=0)
