"""Holding each pixel's spectrum to the colours around it.

Within a few pixels, shading and edges move a spectrum along one line. Within a few dozen, a scene has few materials,
and their spectra span few directions. What strays a little from either is mostly error. Finding it takes products and
ratios of local statistics, which neither a small CNN nor total variation forms.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.maps import enlarge, outer, shrink, solve, whole_cells


class Hold(NamedTuple):
    """How firmly spectra are held. Each is batch x maps x 1 x 1, or one number for each of the batch."""

    pull: Tensor  # the share of the way to the line, for each map
    edge: Tensor  # the variance of brightness below which there is no line
    colour: Tensor  # for each map, the variance below which a direction is no part of the palette
    limit: Tensor  # of any change, so that edges between colours of one brightness stay


def on_palette(maps: Tensor, hold: Hold) -> Tensor:
    """Of coefficient maps whose first is brightness. The line is the guided filter's (He, Sun and Tang, 2010)."""
    rows, columns = maps.shape[2:]
    maps, pull = whole_cells(maps, 4), hold.pull / hold.limit
    brightness = outer(maps[:, :1].contiguous(), torch.ones_like(pull))
    means, products = (_blurred(shrink(part), 6) for part in (maps, maps * brightness))
    covariances = products - means * means[:, :1]
    slopes = pull * covariances / (covariances[:, :1].clamp(min=0) + hold.edge)
    offsets = pull * means - slopes * means[:, :1] - _strays(means, hold.colour) / hold.limit
    change = enlarge(offsets).addcmul_(enlarge(slopes), brightness).addcmul_(maps, -pull)
    return maps.addcmul(change.clamp_(-1, 1), hold.limit)[..., :rows, :columns]


def _strays(spectra: Tensor, floor: Tensor) -> Tensor:
    """What a Wiener filter takes from each spectrum, given the second moments of the 12 x 12 around it."""
    batch, count, rows, columns = spectra.shape
    cells = whole_cells(spectra, 4).unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).permute(0, 2, 4, 3, 5, 1).flatten(3, 4)
    moments = _blurred((cells.mT @ cells).flatten(3).permute(0, 3, 1, 2), 2).unflatten(1, (count, count))
    # Beside a lamp the floor alone would be lost in rounding.
    errors = (16 * floor[:, None] + 1e-5 * moments) * torch.eye(count, device=floor.device)[..., None, None]
    strays = solve(moments + errors, cells.permute(0, 4, 3, 1, 2)).unflatten(2, (4, 4)).permute(0, 4, 2, 5, 3, 1)
    return 16 * floor * strays.reshape(batch, 4 * cells.shape[1], -1, count).permute(0, 3, 1, 2)[..., :rows, :columns]


def _blurred(maps: Tensor, centre: float) -> Tensor:
    """With taps in the ratio 1, `centre`, 1 along each axis."""
    summed = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    for axis in (2, 3):
        before, middle, after = (summed.narrow(axis, start, maps.shape[axis]) for start in range(3))
        summed = (before + after).add_(middle, alpha=centre)
    return summed.mul_((centre + 2) ** -2)
