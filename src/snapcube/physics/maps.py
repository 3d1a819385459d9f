"""Arithmetic on batch x channels x rows x columns maps that lie channels-last in memory.

With so few channels PyTorch's obvious calls leave the vector units idle, so these reach the same results sooner.
"""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 8  # columns that a convolution along the rows handles at once


def mix(matrix: Tensor, maps: Tensor) -> Tensor:
    """Apply an outputs x inputs matrix to the channels of every pixel."""
    return (maps.permute(0, 2, 3, 1) @ matrix.T).permute(0, 3, 1, 2)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """Each pixel's inner product over the channels."""
    products = (first * second).permute(0, 2, 3, 1)
    return (products @ products.new_ones(products.shape[3]))[:, None]


def scaled(maps: Tensor, factors: Tensor) -> Tensor:
    """Each channel times its factor."""
    return (maps.permute(0, 2, 3, 1) * factors.repeat(maps.shape[3], 1)).permute(0, 3, 1, 2)


def with_channels(first: Tensor, channels: int) -> Tensor:
    """One map, followed by maps of zeros."""
    return F.pad(first.permute(0, 2, 3, 1), (0, channels - 1)).permute(0, 3, 1, 2)


def join(*maps: Tensor) -> Tensor:
    return torch.cat([part.permute(0, 2, 3, 1) for part in maps], 3).permute(0, 3, 1, 2)


def box(maps: Tensor, size: int) -> Tensor:
    """The mean over a size x size window, with the edges repeated."""
    summed = F.pad(maps, (size // 2,) * 4, mode="replicate")
    for axis in (2, 3):
        first, second, *others = (summed.narrow(axis, start, maps.shape[axis]) for start in range(size))
        summed = reduce(Tensor.add_, others, first + second)
    return summed.mul_(1 / size**2)


def inpaint(image: Tensor, weight: Tensor) -> Tensor:
    """Fill holes of any size smoothly from their surroundings. The image counts fully where its weight is 1."""
    if image.shape[2] == image.shape[3] == 1:
        return image
    padding = (0, image.shape[3] % 2, 0, image.shape[2] % 2)
    total, share = (F.avg_pool2d(F.pad(part, padding), 2) for part in (image * weight, weight.expand_as(image)))
    coarse = inpaint(total / (share + 1e-9), (4 * share).clamp(max=1))
    return torch.lerp(
        F.interpolate(coarse, scale_factor=2, mode="bilinear")[..., : image.shape[2], : image.shape[3]], image, weight
    )


def shrink(maps: Tensor) -> Tensor:
    """Means over 12 x 12 pixels, at 1/4 resolution."""
    strips = maps.permute(0, 2, 3, 1).unflatten(1, (-1, 4)).sum(2).permute(0, 3, 1, 2)
    return F.avg_pool2d(F.avg_pool2d(strips, (1, 4)) / 4, 3, stride=1, padding=1, count_include_pad=False)


def add_enlarged_(maps: Tensor, coarse: Tensor) -> Tensor:
    """Add maps of 1/4 the resolution, interpolated bilinearly, in place."""
    wide = F.interpolate(coarse, scale_factor=(1, 4), mode="bilinear").permute(0, 2, 3, 1)
    wide = torch.cat([wide[:, :1], wide, wide[:, -1:]], 1)[:, :, None]
    shares = maps.new_tensor([[3, 1, 0, 0], [5, 7, 7, 5], [0, 0, 1, 3]])[..., None, None] / 8
    strips = maps.permute(0, 2, 3, 1).unflatten(1, (-1, 4))
    for offset, share in enumerate(shares):
        strips.addcmul_(wide.narrow(1, offset, coarse.shape[2]), share)
    return maps


def block_kernel(kernel: Tensor, left: int = 0) -> Tensor:
    """An outputs x rows x taps kernel on one map, as a kernel on `blocks` of it. `left` zeros go before the taps."""
    outputs, rows, taps = kernel.shape
    right = BLOCK - 1 + -(left + taps - 1) % BLOCK
    shifted = torch.stack([F.pad(kernel, (left + column, right - column)) for column in range(BLOCK)])
    return shifted.view(BLOCK * outputs, rows, -1, BLOCK).permute(0, 3, 1, 2)


def correlate(frame: Tensor, kernel: Tensor) -> Tensor:
    """One map with a small odd kernel, and zeros beyond its edges."""
    rows, taps = kernel.shape
    result = F.conv2d(blocks(frame), block_kernel(kernel[None], BLOCK - taps // 2), padding=(rows // 2, 1))
    return pixels(result)[..., : frame.shape[3]]


def blocks(maps: Tensor) -> Tensor:
    """Fold BLOCK columns into the channels, which moves nothing in memory."""
    if missing := -maps.shape[3] % BLOCK:
        maps = F.pad(maps, (0, missing))
    batch, channels, rows, _ = maps.shape
    return maps.permute(0, 2, 3, 1).reshape(batch, rows, -1, BLOCK * channels).permute(0, 3, 1, 2)


def pixels(folded: Tensor) -> Tensor:
    """The inverse of `blocks`."""
    batch, channels, rows, _ = folded.shape
    return folded.permute(0, 2, 3, 1).reshape(batch, rows, -1, channels // BLOCK).permute(0, 3, 1, 2)
