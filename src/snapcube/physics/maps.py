"""Arithmetic on batch x channels x rows x columns maps that lie channels-last in memory.

With so few channels PyTorch's obvious calls leave a CPU's vector units idle, so these reach the same results sooner.
On a GPU and in an exported graph the number of calls counts for more, and some take the obvious way.
"""

from functools import cache, reduce

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 8  # columns that a convolution along the rows handles at once


def eager_cpu(maps: Tensor) -> bool:
    """Whether the quicker ways pay."""
    return maps.is_cpu and not torch.compiler.is_exporting()


def mix(matrix: Tensor, maps: Tensor) -> Tensor:
    """Apply an outputs x inputs matrix, or one for each of the batch, to the channels of every pixel."""
    if eager_cpu(maps) and matrix.ndim == 2 and len(matrix) <= BLOCK and not maps.shape[3] % 2:
        pairs = torch.eye(2)[:, None, None, :, None] * matrix[:, None, None]
        return _in_groups(maps, pairs.flatten(0, 1).permute(0, 3, 1, 2))
    mixed = maps.permute(0, 2, 3, 1).flatten(1, 2) @ matrix.mT.contiguous()
    return mixed.unflatten(1, maps.shape[2:]).permute(0, 3, 1, 2)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """Each pixel's inner product over the channels."""
    products = first * second
    if not eager_cpu(products) or products.shape[3] % BLOCK:
        return products.sum(1, keepdim=True)
    return _in_groups(products, torch.from_numpy(_block_sums(products.shape[1])).permute(0, 3, 1, 2))


def _in_groups(maps: Tensor, kernel: Tensor) -> Tensor:
    """A 1 x 1 convolution with few outputs, taken over a group of columns at once."""
    grouped = F.conv2d(maps, kernel, stride=(1, kernel.shape[3])).permute(0, 2, 3, 1)
    return grouped.reshape(len(maps), *maps.shape[2:], -1).permute(0, 3, 1, 2)


def add_scaled(total: Tensor, maps: Tensor, factors: Tensor) -> Tensor:
    """total += maps times batch x channels x 1 x 1 factors. Repeated along a row, they fill the vector units."""
    if eager_cpu(maps):
        factors = factors.permute(0, 2, 3, 1).repeat(1, 1, maps.shape[3], 1).permute(0, 3, 1, 2)
    return total.addcmul_(maps, factors)


def outer(image: Tensor, factors: Tensor) -> Tensor:
    """One map times each of batch x channels x 1 x 1 factors."""
    if not eager_cpu(image) or image.shape[3] % 2:
        return (image.permute(0, 2, 3, 1) * factors.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    pairs = (torch.eye(2)[..., None] * factors.permute(0, 2, 3, 1)).flatten(2)
    return (image.reshape(len(image), -1, 2) @ pairs).view(len(image), *image.shape[2:], -1).permute(0, 3, 1, 2)


def with_channels(first: Tensor, channels: int) -> Tensor:
    """One map, followed by maps of zeros."""
    return F.pad(first.permute(0, 2, 3, 1), (0, channels - 1)).permute(0, 3, 1, 2)


def whole_cells(maps: Tensor, side: int) -> Tensor:
    """With the last row and column repeated up to multiples of `side`."""
    padding = (0, -maps.shape[3] % side, 0, -maps.shape[2] % side)
    return F.pad(maps, padding, mode="replicate") if any(padding) else maps


def overwritten(maps: Tensor, images: dict[int, Tensor]) -> Tensor:
    """With some channels replaced: in place, unless a gradient may need them."""
    maps = maps.clone() if torch.is_grad_enabled() else maps
    for channel, image in images.items():
        maps[:, channel] = image[:, 0]
    return maps


def box(maps: Tensor, size: int) -> Tensor:
    """The mean over a size x size window, with the edges repeated."""
    summed = F.pad(maps, (size // 2,) * 4, mode="replicate")
    if not eager_cpu(maps):
        return F.avg_pool2d(summed, size, stride=1)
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


def high_pass(maps: Tensor) -> Tensor:
    """Each pixel less the mean of the four next to it, with zeros beyond the edges."""
    if maps.shape[1] == 1:
        return inner_high_pass(F.pad(maps, (1, 1, 1, 1)))
    kernel = torch.zeros(maps.shape[1], 1, 3, 3, device=maps.device)
    kernel[..., 1] = kernel[..., 1, :] = -0.25
    kernel[..., 1, 1] = 1
    return F.conv2d(maps, kernel, padding=1, groups=maps.shape[1])


def inner_high_pass(images: Tensor) -> Tensor:
    """The same over the last two axes, without their rim."""
    detail = images[..., 1:-1, 1:-1].add(images[..., :-2, 1:-1], alpha=-0.25)
    for neighbour in (images[..., 2:, 1:-1], images[..., 1:-1, :-2], images[..., 1:-1, 2:]):
        detail.add_(neighbour, alpha=-0.25)
    return detail


def autocorrelation(maps: Tensor, down: int, across: int) -> Tensor:
    """Of maps whose mean is 0, all together: at lags of 0 to `down` rows, and of -`across` to `across` columns."""
    size = maps.shape[2] + down, maps.shape[3] + across
    products, overlaps = (
        torch.fft.irfft2(torch.fft.rfft2(part, size).abs().square().sum((0, 1)), size).roll(across, 1)
        for part in (maps, torch.ones_like(maps[:1, :1]))
    )
    means = (products / overlaps)[: down + 1, : 2 * across + 1]
    return means / (means[0, across] + 1e-30)


def shrink(maps: Tensor) -> Tensor:
    """The means of whole cells of 4 x 4 pixels."""
    if not eager_cpu(maps):
        cells = maps[..., : maps.shape[2] // 4 * 4, : maps.shape[3] // 4 * 4].permute(0, 2, 3, 1)
        return cells.unflatten(2, (-1, 4)).unflatten(1, (-1, 4)).mean((2, 4)).permute(0, 3, 1, 2)
    return F.conv2d(maps, torch.full((maps.shape[1], 1, 4, 4), 1 / 16), stride=4, groups=maps.shape[1])


def enlarge(maps: Tensor) -> Tensor:
    """To 4 times the resolution, bilinearly."""
    if not eager_cpu(maps):
        return F.interpolate(maps, scale_factor=4, mode="bilinear")
    padded, tents = F.pad(maps, (1, 1, 1, 1), mode="replicate"), torch.from_numpy(_tents(maps.shape[1]))
    return F.conv_transpose2d(padded, tents, stride=4, padding=6, groups=maps.shape[1])


def block_kernel(kernel: Tensor) -> Tensor:
    """An outputs x rows x taps kernel on one map, as a kernel on `blocks` of it."""
    outputs, rows, taps = kernel.shape
    right = BLOCK - 1 + -(taps - 1) % BLOCK
    shifted = F.pad(kernel, (BLOCK - 1, right)).unfold(2, taps + right, 1).flip(2)
    return shifted.permute(2, 0, 1, 3).reshape(BLOCK * outputs, rows, -1, BLOCK).permute(0, 3, 1, 2)


def correlate(frame: Tensor, kernel: Tensor) -> Tensor:
    """One map with an odd kernel of up to 9 x 9, and zeros beyond its edges."""
    rows, taps = kernel.shape
    padded = F.pad(frame, (taps // 2, BLOCK - taps // 2))
    return pixels(F.conv2d(blocks(padded), block_kernel(kernel[None]), padding=(rows // 2, 0)))[..., : frame.shape[3]]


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


def solve(matrices: Tensor, sides: Tensor) -> Tensor:
    """Positive definite systems, batch x n x n x ..., by Gauss-Jordan elimination: ONNX has no solver."""
    size = matrices.shape[1]
    system = torch.cat([matrices.contiguous(), sides], 2)
    for index, unit in enumerate(torch.eye(size, device=system.device).view(size, size, *[1] * (system.ndim - 2))):
        column = system[:, :, index, None]
        system = system.addcmul(unit - column, system[:, index, None] / column[:, index, None])
    return system[:, :, size:]


# Constant kernels are kept as arrays: a tensor would carry its first caller's inference mode or tracing with it.
@cache
def _block_sums(channels: int) -> np.ndarray:
    return np.eye(BLOCK, dtype=np.float32)[:, None, :, None].repeat(channels, 3)


@cache
def _tents(channels: int) -> np.ndarray:
    shares = np.array([1, 3, 5, 7, 7, 5, 3, 1], np.float32) / 8
    return np.tile(np.outer(shares, shares), (channels, 1, 1, 1))
