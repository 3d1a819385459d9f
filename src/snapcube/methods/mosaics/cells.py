"""Maps of a mosaic's cells: batch x rows x columns x channels, where a frame's channels are the pixels of a cell."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from snapcube.physics.kinds.mosaic import LONGEST_PERIOD
from snapcube.physics.maps import eager_cpu
from snapcube.physics.tensors import upload

Cell = tuple[int, int]


def cell_of(period: tuple[int, int]) -> Cell:
    """A mosaic of stripes is cut into cells that are 3 pixels long."""
    down, across = (side if side > 1 else 3 for side in period)
    return down, across


def unshuffled(frame: Tensor, cell: Cell) -> Tensor:
    """From batch x 1 x rows x columns. A last cell that is not whole is filled from the one before it."""
    for axis, side in zip((2, 3), cell, strict=True):
        length = frame.shape[axis]
        if length % side:
            beyond = np.arange(length, length + -length % side) - side
            frame = torch.cat([frame, frame.index_select(axis, upload(beyond % length, frame.device))], axis)
    return frame[:, 0].unflatten(2, (-1, cell[1])).unflatten(1, (-1, cell[0])).transpose(2, 3).flatten(3)


def cosines(cell: Cell) -> np.ndarray:
    """Pixels x LONGEST_PERIOD^2: the cell's DCT basis with a mean square of 1, and zeros for orders that it lacks."""
    orders = np.arange(LONGEST_PERIOD)
    down, across = (
        np.cos(np.pi * orders * (np.arange(side)[:, None] + 0.5) / side) * np.where(orders, 2**0.5, 1) * (orders < side)
        for side in cell
    )
    return np.kron(down, across)


def times(maps: Tensor, matrix: Tensor) -> Tensor:
    """Each cell's channels times a batch x inputs x outputs matrix."""
    if len(matrix) == 1 and eager_cpu(maps):  # up to three times as quick with few outputs
        return F.conv2d(maps.movedim(3, 1), matrix[0].T[..., None, None]).movedim(1, 3)
    return (maps.flatten(1, 2) @ matrix).unflatten(1, maps.shape[1:3])


def accumulate(total: Tensor, maps: Tensor, matrix: Tensor) -> Tensor:
    """total + times(maps, matrix): in place, unless a gradient may need `total`."""
    add = Tensor.baddbmm if torch.is_grad_enabled() else Tensor.baddbmm_
    return add(total.flatten(1, 2), maps.flatten(1, 2), matrix).view_as(total)


def halved(maps: Tensor) -> Tensor:
    return F.avg_pool2d(maps.movedim(3, 1), 2, ceil_mode=True).movedim(1, 3)


def doubled(maps: Tensor, like: Tensor) -> Tensor:
    """The inverse of `halved`, bilinearly."""
    larger = F.interpolate(maps.movedim(3, 1), scale_factor=2, mode="bilinear").movedim(1, 3)
    return larger[:, : like.shape[1], : like.shape[2]]


def blurred(maps: Tensor, taps: tuple[int, ...]) -> Tensor:
    """By these taps along both axes, with zeros beyond the edges."""
    channels = maps.shape[3]
    kernel = upload(np.tile(np.outer(taps, taps) / sum(taps) ** 2, (channels, 1, 1, 1)), maps.device)
    return F.conv2d(maps.movedim(3, 1), kernel, padding=len(taps) // 2, groups=channels).movedim(1, 3)
