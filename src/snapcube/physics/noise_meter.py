"""Estimating a frame's noise from the patterns that its camera can hardly produce from a natural scene."""

import torch
from torch import Tensor

from snapcube.physics.optics import Optics, sample_blocks


class NoiseMeter:
    """Fits small blocks with what a calm scene prints on them, and takes the misfit of the calmest eighth."""

    BIAS = 0.55  # of the calmest eighth's mean variance
    TEXTURE = 0.007  # what natural scenes show of it, relative to their exposure
    TYPICAL = 0.8  # the brightness, relative to the exposure, for which shot noise is given

    def __init__(self, optics: Optics) -> None:
        calm = optics.calm_blocks()
        self.shape, patterns = calm.shape[1:3], calm.flatten(1, 2)
        self.unexplained = torch.linalg.qr(patterns, "complete").Q[..., patterns.shape[2] :].contiguous()

    def __call__(self, frame: Tensor, weight: Tensor | None) -> Tensor:
        """The noise of a frame taken through these optics, with an exposure of 1, and 0 where it has no weight."""
        blocks, unexplained = self._blocks(frame).mT, self.unexplained
        misfit, light, freedom = blocks @ unexplained, blocks.mean((1, 2)), unexplained.shape[2]
        if weight is not None:
            missing = 1 - self._blocks(weight)
            misfit, count = _least(misfit, missing * unexplained), missing.sum((1, 2))
            light, freedom = light / (1 - count / self.shape.numel()).clamp(min=1e-9), freedom - count
        variances = misfit.square().sum((1, 2)) / freedom
        usable = (variances > 0) & (freedom > 6)  # clipped blocks show no noise
        calmest = torch.arange(len(blocks)) < usable.sum() / 8
        # Read noise is the same everywhere. Shot noise grows with the light, but so does texture.
        ordered = torch.where(usable, torch.stack([variances, variances / (light.abs() + 1e-9)]), torch.inf).sort()[0]
        read, shot = torch.where(calmest, ordered, 0).sum(1) / (self.BIAS * calmest.sum().clamp(min=1))
        return torch.maximum(read, shot * self.TYPICAL - self.TEXTURE**2).sqrt()

    def _blocks(self, maps: Tensor) -> Tensor:
        return sample_blocks(maps, self.shape).flatten(1, 2)


def _least(misfit: Tensor, missing: Tensor) -> Tensor:
    """Each block's misfit after 40 gradient steps on the values of its missing pixels, which have these patterns."""
    steps = torch.eye(missing.shape[2]) - 1.5 * missing.mT @ missing
    for _ in range(3):
        steps = steps @ steps
    for _ in range(5):
        misfit = misfit @ steps
    return misfit
