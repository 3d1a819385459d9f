"""Exposure bracketing, for a scene with a lamp in it."""

from collections.abc import Callable

import torch
from torch import Tensor

from snapcube.physics.measurement import WIDEST_RANGE, Measurement, exposure_of
from snapcube.physics.optics import Optics

_GLARE = 6  # times the exposure: the least that is left out of the first pass, lest it spoil dozens of pixels around


def bracketed(solve: Callable[[Measurement], Tensor], optics: Optics) -> Callable[[Measurement], Tensor]:
    """`solve`, twice where a tile's own exposure is far above the frame's: without its lights, and for them."""
    unmasked, gain = optics.with_mask(optics.mask.new_ones(1, 1, 1, 1)), optics.mask.mean() * optics.bands

    def both(measurement: Measurement) -> Tensor:
        frame, _, weight, exposure = measurement
        if (bright := exposure_of(frame)) < WIDEST_RANGE * exposure:
            return solve(measurement)
        limit = torch.maximum(_GLARE * exposure, exposure.sqrt() * bright.sqrt())
        glare = frame > limit
        kept = ~glare * (1.0 if weight is None else weight)
        scene = solve(measurement._replace(frame=frame * kept, weight=kept))
        lights = solve(measurement._replace(exposure=bright))
        level = lights.amax(1, keepdim=True) * gain / limit
        share = (4 * level - 1).clamp(0, 1) * unmasked.windows(glare.float()).amax(1, keepdim=True)
        return torch.lerp(scene, lights, share)

    return both
