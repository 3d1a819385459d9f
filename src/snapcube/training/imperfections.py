"""Frames as real cameras record them: noisy, with dead pixels, and through a rig that is not quite its model."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from snapcube.physics.measurement import Measurement, exposure_of
from snapcube.physics.noise import Noise
from snapcube.physics.optics import Optics
from snapcube.physics.tensors import upload
from snapcube.training.recipe import Recipe

_GROUPS = 4  # of crops in a batch, each with a noise level of its own


def photograph(optics: Optics, truth: Tensor, recipe: Recipe, rng: Generator) -> Measurement:
    """`optics` has a mask for each cube."""
    generator = torch.Generator(truth.device).manual_seed(int(rng.integers(2**62)))
    frames, deviations = [], []
    for mask, cubes in zip(optics.mask.chunk(_GROUPS), truth.chunk(_GROUPS), strict=True):
        if rng.random() < recipe.imperfect:
            read, bits = 0.003 * 20 ** rng.random() ** 1.5, rng.uniform(7.5, 16)
            noise = Noise(read=read) if rng.random() < 0.5 else Noise(bits, read / 3 * rng.integers(2))
            frame = optics.with_mask(mask).imperfect_frame(cubes, rng)
        else:
            frame, noise = optics.with_mask(mask).forward(cubes), Noise(recipe.shot_bits)
        deviations.append(noise.deviation(frame))
        frames.append(noise.add(frame, generator))
    frame = torch.cat(frames)
    weight = _good_pixels(frame, rng, generator) if rng.random() < recipe.imperfect / 4 else None
    frame = frame if weight is None else frame * weight
    # In use both come from a whole frame, and the noise level is an estimate that fine texture leaks into.
    each = (len(frame), 1, 1, 1)
    errors = upload(np.array([*np.exp(rng.normal(0, 0.25, (2, *each))), 0.008 * rng.random(each) ** 2]), frame.device)
    exposure = exposure_of(frame) * errors[0]
    return Measurement(frame, torch.hypot(torch.cat(deviations) * errors[1], errors[2] * exposure), weight, exposure)


def _good_pixels(frame: Tensor, rng: Generator, generator: torch.Generator) -> Tensor:
    """Zero at scattered pixels, and sometimes at the brightest ones or along a row."""
    weight = torch.empty_like(frame).bernoulli_(1 - 0.1 * rng.random() ** 2, generator=generator)
    if rng.random() < 0.5:
        weight *= frame < frame.amax((1, 2, 3), keepdim=True) * rng.uniform(0.7, 1)
    if rng.random() < 0.3:
        weight[:, :, int(rng.integers(frame.shape[2]))].zero_()
    return weight
