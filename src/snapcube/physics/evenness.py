"""Real masks fade towards the corners or end at a field stop. Methods expect one that is much the same everywhere."""

from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.maps import box
from snapcube.physics.optics import Optics

_BLOCK = 32  # pixels
_DIMMEST = 0.05  # of the open level; beyond that, evening out would only amplify noise


def open_level(mask: Tensor) -> Tensor:
    """What each mask of a batch passes where it is open."""
    power = mask.square()
    total, weight = (moment.mean((1, 2, 3), keepdim=True) for moment in (power.square(), power))
    return (total / weight.clamp(min=1e-30)).sqrt().clamp(min=1e-30)


def evened(optics: Optics, sample: Optics) -> tuple[Optics, Tensor | None]:
    """CASSI optics whose open pixels pass about what the sample's do, and the shading that was taken out, if any.

    A scene times that shading gives the same frame through them. Methods even out a filter array pixel by pixel.
    """
    if not optics.spread:
        return optics, None
    power = (optics.mask / open_level(sample.mask)).square_()
    moments = [F.avg_pool2d(moment, 8, ceil_mode=True).mean(1, keepdim=True) for moment in (power.square(), power)]
    total, weight = (box(box(moment, 3), 3) for moment in moments)
    local = (total / (weight + 1e-9)).sqrt().clamp(min=_DIMMEST)
    shading = local / local.clamp(0.9, 1.1)
    if (shading == 1).all():
        return optics, None
    shading = F.interpolate(shading, optics.mask.shape[2:], mode="bilinear")
    return replace(optics, mask=optics.mask / shading), shading


def lit_part(optics: Optics) -> Optics:
    """The optics or, if a tenth of the mask is dark, its lit blocks side by side."""
    if min(optics.mask.shape[2:]) < _BLOCK:
        return optics
    blocks = optics.mask[0].unfold(1, _BLOCK, _BLOCK).unfold(2, _BLOCK, _BLOCK).flatten(1, 2)
    quarters = F.avg_pool2d(blocks.mean(0), _BLOCK // 2).flatten(1)
    lit = quarters.amin(1) > 0.3 * quarters.square().sum() / quarters.sum()
    if not 0 < lit.float().mean() < 0.9:
        return optics
    return replace(optics, mask=blocks[:, lit].transpose(1, 2).flatten(2)[None])
