"""Estimating a frame's noise from the patterns that its camera can hardly produce from a natural scene."""

import torch
from torch import Tensor

from snapcube.physics.optics import Optics


class NoiseMeter:
    """Fits 8 x 8 blocks with one colour and smooth shading, and takes the misfit of the calmest eighth."""

    SIDE = 8
    SPECTRA = 10  # of the colour
    BIAS = 0.55  # of the calmest eighth's mean variance
    TEXTURE = 0.007  # what natural scenes show of it, relative to their exposure
    TYPICAL = 0.8  # the brightness, relative to the exposure, for which shot noise is given

    def __init__(self, optics: Optics) -> None:
        responses = self._blocks(optics.even_frames(optics.basis(self.SPECTRA) / optics.mask.mean()))
        wave = torch.cos(torch.pi * torch.arange(self.SIDE)[:, None] * (torch.arange(self.SIDE) + 0.5) / self.SIDE)
        shading = torch.stack([wave[i].outer(wave[n - i]).flatten() for n in range(1, 8) for i in range(n + 1)], 1)
        # All of the shading for brightness, and a slope for each of the three coarsest colours.
        model = [
            responses,
            responses[..., :1] * shading,
            *(responses[..., k, None] * shading[:, :2] for k in (1, 2, 3)),
        ]
        columns = torch.cat(model, 2)
        self.unexplained = torch.linalg.qr(columns, "complete").Q[..., columns.shape[2] :].contiguous()

    def __call__(self, frame: Tensor, weight: Tensor | None) -> Tensor:
        """The noise of a frame taken through these optics, with an exposure of 1."""
        blocks, unexplained = self._blocks(frame).mT, self.unexplained
        freedom = frame.new_full((len(blocks),), unexplained.shape[2])
        if weight is not None:
            missing = 1 - self._blocks(weight).mT
            freedom = freedom - missing.sum((1, 2))
            blocks = blocks * (1 - missing)
            for _ in range(40):  # towards the values that fit best
                blocks = blocks - 1.5 * missing * (blocks @ unexplained @ unexplained.mT)
        variances = (blocks @ unexplained).square().sum((1, 2)) / freedom.clamp(min=1)
        usable = (freedom > 6) & (variances > 0)  # clipped blocks show no noise
        calmest = torch.arange(len(blocks)) < usable.sum() / 8

        def low(values: Tensor) -> Tensor:
            ordered = torch.where(usable, values, torch.inf).sort().values
            return torch.where(calmest, ordered, 0).sum() / calmest.sum().clamp(min=1) / self.BIAS

        # Read noise is the same everywhere. Shot noise grows with the light, but so does texture.
        light = blocks.mean((1, 2)).abs() + 1e-9
        return torch.maximum(low(variances), low(variances / light) * self.TYPICAL - self.TEXTURE**2).sqrt()

    def _blocks(self, maps: Tensor) -> Tensor:
        """Blocks x pixels x channels, for about 20 x 20 blocks."""
        down, across = (max(length // 20, self.SIDE) for length in maps.shape[2:])
        blocks = maps[0].unfold(1, self.SIDE, down).unfold(2, self.SIDE, across)
        return blocks.flatten(3).flatten(1, 2).permute(1, 2, 0)
