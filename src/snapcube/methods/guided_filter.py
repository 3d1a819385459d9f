"""A guided filter and a Wiener filter, which hold each pixel's spectrum to the colours around it.

Within a few pixels, shading and edges move a spectrum along one line. Within a few dozen, a scene has few materials,
and their spectra span few directions. What strays a little from either is mostly error. Finding it takes products and
ratios of local statistics, which neither a small CNN nor total variation forms.

The shipped weights depend on the constants here.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.maps import add_scaled, enlarge, outer, shrink, solve, whole_cells

_LINE_CENTRE, _MOMENT_CENTRE = 6, 2  # the middle taps of the two filters' windows
_ROUNDING = 1e-5  # of the moments: beside a lamp, the noise variance alone would be lost in rounding


class Smoothing(NamedTuple):
    """Each is batch x maps x 1 x 1, or one number for each of the batch."""

    strength: Tensor  # the share of the way to the guided filter's line, for each map
    epsilon: Tensor  # the variance of brightness below which there is no line
    noise: Tensor  # the variance that the Wiener filter takes for error, for each map
    limit: Tensor  # of any change, so that edges between colours of one brightness stay


def guided_filter(maps: Tensor, smoothing: Smoothing) -> Tensor:
    """c + clamp(strength (a g + b - c) - w), for coefficient maps c whose first is the brightness g.

    a g + b is the local regression of He, Sun and Tang (2010), and w is what the Wiener filter removes.
    """
    rows, columns = maps.shape[2:]
    maps, strength = whole_cells(maps, 4), smoothing.strength / smoothing.limit
    brightness = outer(maps[:, :1].contiguous(), torch.ones_like(strength))
    means, products = (_blurred(shrink(part), _LINE_CENTRE) for part in (maps, maps * brightness))
    covariances = products - means * means[:, :1]
    slopes = strength * covariances / (covariances[:, :1].clamp(min=0) + smoothing.epsilon)
    offsets = strength * means - slopes * means[:, :1] - _wiener_residual(means, smoothing.noise) / smoothing.limit
    change = add_scaled(enlarge(offsets).addcmul_(enlarge(slopes), brightness), maps, -strength)
    return maps.addcmul(change.clamp_(-1, 1), smoothing.limit)[..., :rows, :columns]


def _wiener_residual(spectra: Tensor, noise: Tensor) -> Tensor:
    """N (S + N)^-1 c for each spectrum c, where S holds the second moments of the 12 x 12 around it."""
    batch, count, rows, columns = spectra.shape
    cells = whole_cells(spectra, 4).unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).permute(0, 2, 4, 3, 5, 1).flatten(3, 4)
    moments = _blurred((cells.mT @ cells).flatten(3).permute(0, 3, 1, 2), _MOMENT_CENTRE).unflatten(1, (count, count))
    noise = cells.shape[3] * noise  # the moments are sums over a cell
    errors = (noise[:, None] + _ROUNDING * moments) * torch.eye(count, device=noise.device)[..., None, None]
    solved = solve(moments + errors, cells.permute(0, 4, 3, 1, 2)).unflatten(2, (4, 4)).permute(0, 4, 2, 5, 3, 1)
    return noise * solved.reshape(batch, 4 * cells.shape[1], -1, count).permute(0, 3, 1, 2)[..., :rows, :columns]


def _blurred(maps: Tensor, centre: float) -> Tensor:
    """With taps in the ratio 1, `centre`, 1 along each axis."""
    summed = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    for axis in (2, 3):
        before, middle, after = (summed.narrow(axis, start, maps.shape[axis]) for start in range(3))
        summed = (before + after).add_(middle, alpha=centre)
    return summed.mul_((centre + 2) ** -2)
