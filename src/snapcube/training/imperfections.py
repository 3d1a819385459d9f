"""Frames as real cameras record them: noisy, with dead pixels, and through a rig that is not quite its model."""

import numpy as np
import torch
from torch import Tensor

from snapcube.physics.measurement import Measurement, exposure_of
from snapcube.physics.noise import peak_and_mean
from snapcube.physics.optics import Optics
from snapcube.training.recipe import Recipe
from snapcube.training.sampler import Sampler


def photograph(optics: Optics, truth: Tensor, recipe: Recipe, sampler: Sampler, missing: bool) -> Measurement:
    """`optics` has a mask for each cube, and each gets a noise level of its own."""
    rng = sampler.rng

    def settings(count: int) -> np.ndarray:
        real, shot = rng.random(count) < recipe.imperfect, rng.random(count) < 0.5
        read = 0.003 * 20 ** rng.random(count) ** 1.5 * np.where(shot, rng.integers(2, size=count) / 3, 1)
        electron = np.where(real, shot * 2 ** -rng.uniform(7.5, 16, count), 2 ** -(recipe.shot_bits or np.inf))
        # In use the exposure and the noise level come from a whole frame, and fine texture leaks into the latter.
        errors = *np.exp(rng.normal(0, 0.25, (2, count))), 0.008 * rng.random(count) ** 2
        return np.stack([real, real * read, electron, *errors], 1)

    real, read, electron, *errors = sampler.rows(len(truth), settings).T[..., None, None, None]
    frame = optics.imperfect_frame(truth, real > 0)
    peak, mean = peak_and_mean(frame)
    read, electron = read * mean, electron * peak
    counted = torch.poisson(frame.clamp(min=0) / torch.where(electron > 0, electron, torch.inf)) * electron
    frame = torch.where(electron > 0, counted, frame).addcmul_(read, torch.randn_like(frame))
    weight = _good_pixels(frame, sampler) if missing else None
    frame = frame if weight is None else frame * weight
    exposure, deviation = exposure_of(frame) * errors[0], (read**2 + mean * electron).sqrt() * errors[1]
    return Measurement(frame, torch.hypot(deviation, errors[2] * exposure), weight, exposure)


def _good_pixels(frame: Tensor, sampler: Sampler) -> Tensor:
    """Zero at scattered pixels, and sometimes at the brightest ones or along a row."""
    scattered, clipping, row = sampler.uniform(3, len(frame), 1, 1, 1)
    rows = torch.arange(frame.shape[2], device=frame.device)[:, None]
    alive = (torch.rand_like(frame) >= 0.1 * scattered**2) & (rows != (row * len(rows) / 0.3).long())
    return (alive & (frame <= frame.amax((1, 2, 3), keepdim=True) * (0.7 + 0.6 * clipping))).float()
