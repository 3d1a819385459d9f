"""Finite differences, for total variation."""

import torch
from torch import Tensor

_STEP = 0.12  # under 1/8, the inverse of the gradient's squared norm


class DualField:
    """The dual variable of total variation: a vector per pixel and channel, kept within a ball.

    With `joint` one ball holds all of a pixel's channels, so that they share their edges.
    """

    def __init__(self, like: Tensor, radius: float, joint: bool) -> None:
        self.down, self.across = torch.zeros_like(like), torch.zeros_like(like)
        self.radius, self.joint = radius, joint

    def ascend(self, maps: Tensor) -> None:
        """Step along the gradient of `maps`, and back into the ball."""
        self.down[:, :, :-1].add_(maps.diff(dim=2), alpha=_STEP)
        self.across[..., :-1].add_(maps.diff(dim=3), alpha=_STEP)
        squares = self.down.square().addcmul_(self.across, self.across)
        shrinkage = (
            (squares.sum(1, keepdim=True) if self.joint else squares)
            .clamp_(min=self.radius**2)
            .rsqrt_()
            .mul_(self.radius)
        )
        self.down.mul_(shrinkage)
        self.across.mul_(shrinkage)

    def divergence(self) -> Tensor:
        """Minus the adjoint of the gradient."""
        result = self.down + self.across
        result[:, :, 1:] -= self.down[:, :, :-1]
        result[..., 1:] -= self.across[..., :-1]
        return result

    def denoise(self, maps: Tensor, rounds: int) -> Tensor:
        """Approach `argmin |x - maps|^2 / 2 + radius TV(x)` (Chambolle, 2005), going on from the last call's field."""
        for _ in range(rounds):
            self.ascend(maps + self.divergence())
        return maps + self.divergence()
