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
        """The noise of a frame taken through these optics, with an exposure of 1, and 0 where it has no weight."""
        blocks, unexplained = self._blocks(frame).mT, self.unexplained
        misfit, light, freedom = blocks @ unexplained, blocks.mean((1, 2)), unexplained.shape[2]
        if weight is not None:
            missing = 1 - self._blocks(weight)
            misfit, count = _least(misfit, missing * unexplained), missing.sum((1, 2))
            light, freedom = light / (1 - count / self.SIDE**2).clamp(min=1e-9), freedom - count
        variances = misfit.square().sum((1, 2)) / freedom
        usable = (variances > 0) & (freedom > 6)  # clipped blocks show no noise
        calmest = torch.arange(len(blocks)) < usable.sum() / 8
        # Read noise is the same everywhere. Shot noise grows with the light, but so does texture.
        ordered = torch.where(usable, torch.stack([variances, variances / (light.abs() + 1e-9)]), torch.inf).sort()[0]
        read, shot = torch.where(calmest, ordered, 0).sum(1) / (self.BIAS * calmest.sum().clamp(min=1))
        return torch.maximum(read, shot * self.TYPICAL - self.TEXTURE**2).sqrt()

    def _blocks(self, maps: Tensor) -> Tensor:
        """Blocks x pixels x channels, for about 20 x 20 blocks."""
        down, across = (max(length // 20, self.SIDE) for length in maps.shape[2:])
        blocks = maps[0].unfold(1, self.SIDE, down).unfold(2, self.SIDE, across)
        return blocks.flatten(3).flatten(1, 2).permute(1, 2, 0)


def _least(misfit: Tensor, missing: Tensor) -> Tensor:
    """Each block's misfit after 40 gradient steps on the values of its missing pixels, which have these patterns."""
    steps = torch.eye(missing.shape[2]) - 1.5 * missing.mT @ missing
    for _ in range(3):
        steps = steps @ steps
    for _ in range(5):
        misfit = misfit @ steps
    return misfit
