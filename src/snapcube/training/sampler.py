"""Random draws for a training step that may be recorded once and replayed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from snapcube.physics.tensors import upload


@dataclass(frozen=True)
class Sampler:
    """`rng` draws on the host, so a recording keeps its choices: shapes, and banks of values.

    All else is drawn on the device by PyTorch's generator, and so anew in each replay.
    """

    rng: Generator
    device: torch.device
    spare: int = 1  # how many times what one step needs a bank holds

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self.device)

    def among(self, length: int, *shape: int) -> Tensor:
        return torch.randint(length, shape, device=self.device)

    def order(self, length: int) -> Tensor:
        return self.uniform(length).argsort()

    def rows(self, count: int, bank: Callable[[int], np.ndarray]) -> Tensor:
        """`count` of the rows that `bank` makes, given their number."""
        return upload(bank(count * self.spare), self.device)[self.order(count * self.spare)[:count]]
