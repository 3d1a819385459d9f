"""The learned layers. None has a bias, so a frame that is twice as bright, with twice the noise, gives twice the cube.

A matrix between a cell's pixels and the state is stored as a table over cosines in the cell and smooth patterns of
filters. Folded with one camera's cosines and patterns it is a 1 x 1 convolution, so one table serves every mosaic.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from torch import Tensor, nn

from snapcube.methods.mosaics.cells import accumulate, doubled, halved
from snapcube.physics.kinds.mosaic import LONGEST_PERIOD
from snapcube.physics.spectra import RANK
from snapcube.settings import Between

ORDERS = LONGEST_PERIOD**2  # of the cosines
CONDITIONS = 32  # numbers that sum up a camera and its noise
_GRADED = 3  # colours that start with a gradient across the cell
_LEAST_STATE = ORDERS + 2 * RANK - 1 + 2 * _GRADED


@dataclass(frozen=True)
class MosaicConfig:
    stages: Annotated[int, Between(1, 32)] = 4
    state: Annotated[int, Between(_LEAST_STATE, 512)] = 48  # channels
    hidden: Annotated[int, Between(1, 512)] = 24  # channels inside a block
    deep: Annotated[int, Between(0, 512)] = 0  # channels of every other block's branch at half the resolution


class Terms(NamedTuple):
    """One tensor for each term of a cell's model, x = linear + detail * slope."""

    linear: Tensor
    detail: Tensor
    slope: Tensor


class Tables(nn.Module):
    """State x patterns x cosines, for each term."""

    def __init__(self, start: Terms) -> None:
        super().__init__()
        self.linear, self.detail, self.slope = map(nn.Parameter, start)

    def forward(self, patterns: Tensor, cosines: Tensor) -> Terms:
        """Batch x N x state matrices, for batch x N x RANK patterns and N x ORDERS cosines."""
        linear = joint(patterns, cosines) @ self.linear.flatten(1).T
        detail = (cosines @ self.detail.flatten(1).T).expand_as(linear)
        return Terms(linear, detail, patterns @ self.slope.flatten(1).T)


def joint(patterns: Tensor, cosines: Tensor) -> Tensor:
    """Batch x N x (RANK ORDERS): every product of a pattern and a cosine."""
    return (patterns[..., None] * cosines[:, None]).flatten(2)


def first_tables(state: int) -> tuple[Terms, Terms]:
    """An untrained decoder and encoder. The state starts as brightness, colour, its gradients, and the slope."""
    linear, detail, slope = (torch.zeros(state, *shape) for shape in ((RANK, ORDERS), (1, ORDERS), (RANK, 1)))
    colours, orders, graded = torch.arange(1, RANK), torch.arange(1, ORDERS), torch.arange(1, _GRADED + 1)
    linear[0, 0, 0] = detail[orders, 0, orders] = linear[ORDERS - 1 + colours, colours, 0] = 1
    for offset, order in enumerate((1, LONGEST_PERIOD)):
        linear[ORDERS + RANK - 3 + 2 * graded + offset, graded, order] = 1
    slope[-RANK:, :, 0] = torch.eye(RANK)
    steps = torch.zeros(state, 1, 1)
    steps[0], steps[orders], steps[ORDERS - 1 + colours, 0, 0] = 1, 0.5, 0.5 / colours
    decoder, encoder = (linear, detail, 0 * slope), (linear * steps, detail * steps, slope)
    return Terms(*(table[..., None] for table in decoder)), Terms(*(table[..., None] for table in encoder))


class Gains(nn.Linear):
    """Positive factors that follow the camera and the noise, and start at 1."""

    def __init__(self, channels: int) -> None:
        super().__init__(CONDITIONS, channels)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, conditions: Tensor) -> Tensor:
        return super().forward(conditions).exp()


class Block(nn.Module):
    """h += W relu(conv3x3 h + branch), where the branch, if any, sees twice as far."""

    def __init__(self, state: int, hidden: int, deep: int) -> None:
        super().__init__()
        self.read, self.gains = _convolution(state, hidden, 3), Gains(hidden)
        self.branch = deep and nn.Sequential(_convolution(state, deep, 3), nn.ReLU(True), _convolution(deep, hidden, 1))
        self.write = _convolution(hidden, state, 1)
        self.write.weight.data *= 0.2

    def forward(self, state: Tensor, conditions: Tensor) -> Tensor:
        hidden = self.read(state.movedim(3, 1)).movedim(1, 3)
        if self.branch:
            hidden = hidden + doubled(self.branch(halved(state).movedim(3, 1)).movedim(1, 3), state)
        return accumulate(state, hidden.relu_(), self.write.weight.flatten(1).T * self.gains(conditions)[..., None])


def _convolution(inputs: int, outputs: int, size: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
