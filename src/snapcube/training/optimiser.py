"""Muon for the convolutions, with all of one shape orthogonalised together."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update has all its singular values near 1 (Jordan et al., 2024).

    PyTorch's own takes only matrices, one at a time and in bfloat16, which costs more than our whole step on a CPU.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.9) -> None:
        by_shape = defaultdict(list)
        for kernel in kernels:
            by_shape[kernel.shape].append(kernel)
        super().__init__(
            [{"params": group} for group in by_shape.values()],
            {"lr": lr, "weight_decay": weight_decay, "momentum": momentum},
        )

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            kernels = group["params"]
            gradients = torch.stack([torch.zeros_like(k) if k.grad is None else k.grad for k in kernels]).flatten(2)
            velocity = self.state[kernels[0]].setdefault("velocity", torch.zeros_like(gradients))
            velocity.mul_(group["momentum"]).add_(gradients)
            updates = _orthogonalise(gradients.add_(velocity, alpha=group["momentum"]))
            for kernel, update in zip(kernels, updates, strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"]).add_(update.view(kernel.shape), alpha=-group["lr"])


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five quintic Newton-Schulz rounds."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT.contiguous()
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices
