"""Clipped pixels. Methods give them no weight, and then the cube is raised to the lower bounds that they set."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from snapcube.camera import Camera
from snapcube.physics.optics import Optics
from snapcube.physics.tensors import as_batch

_FEWEST_CLIPPED, _PILE = 4, 4  # pixels at the greatest value, and how many times as many as at any of the next
_NEXT_VALUES = 8
_CONCENTRATION = 8  # the power of a scene pixel's share of clipped bands, by which missing light is put there
_STRIP = 64  # rows
_LEAST_REACH = 0.02  # of the mean coverage: no light is put behind a closed mask


def clipping_level(raw: np.ndarray, ignored: np.ndarray) -> float:
    """The frame's greatest value if pixels pile up there, and else infinity. An even scene repeats all its values."""
    values = raw * ~ignored if ignored.any() else raw
    top = values.max(initial=0)
    if (count := np.count_nonzero(values == top)) < _FEWEST_CLIPPED or top <= 0:
        return np.inf
    # The next values are no lower than those of a few rows, which spares sorting the frame.
    sample = np.unique(values[::_STRIP])
    least = sample[-_NEXT_VALUES - 1] if len(sample) > _NEXT_VALUES else values.min()
    below = np.unique(values[(values >= least) & (values < top) & ~ignored], return_counts=True)[1][-_NEXT_VALUES:]
    return float(top) if below.size == _NEXT_VALUES and count >= _PILE * below.max() else np.inf


def raised(cube: Tensor, optics: Optics, frame: Tensor, clipped: Tensor) -> Tensor:
    """The cube with enough grey light added to clip the same pixels, by one step of SART.

    The light goes to the scene's pixels whose bands are all clipped, so a lamp stays as small as it can be.
    """
    share = optics.windows(clipped).mean(1, keepdim=True) ** _CONCENTRATION
    missing = (frame - optics.forward(cube)).clamp(min=0) * clipped
    reach = optics.forward(share.expand_as(cube)) + _LEAST_REACH * optics.coverage().mean()
    return cube + F.max_pool2d(optics.windows(missing / reach).mean(1, keepdim=True), 3, 1, 1) * share


def raise_in_strips(cube: Tensor, camera: Camera, snapshot: np.ndarray, clipped: np.ndarray) -> None:
    """The same in place, for a turned cube of any size, on any device."""
    frame, clipped = camera.turned(snapshot), camera.turned(clipped)
    for top in range(0, len(frame), _STRIP):
        if clipped[rows := slice(top, top + _STRIP)].any():
            strip = as_batch(cube[rows])
            seen, flags = (as_batch(part[rows]).to(cube.device) for part in (frame, clipped))
            strip.copy_(raised(strip, camera.strip(rows).to(cube.device), seen, flags))
