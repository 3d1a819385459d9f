"""Muon for the convolutions, with all of one shape orthogonalised together."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from snapcube.training.recipe import Recipe


def optimisers(weights: list[Tensor], recipe: Recipe, rate: Tensor) -> list[torch.optim.Optimizer]:
    """They read `rate` on the device, and never wait for it."""
    on_device: dict[str, Any] = {"fused": True, "capturable": rate.is_cuda}
    if recipe.optimiser == "adam":
        return [torch.optim.AdamW(weights, rate, weight_decay=recipe.weight_decay, **on_device)]
    kernels = [weight for weight in weights if weight.ndim == 4 and min(weight.shape[:2]) > 1]
    others = [weight for weight in weights if not any(weight is kernel for kernel in kernels)]
    return [
        *([Muon(kernels, rate, recipe.weight_decay)] if kernels else []),
        *([torch.optim.Adam(others, rate, betas=(0.9, 0.99), **on_device)] if others else []),
    ]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update has all its singular values near 1 (Jordan et al., 2024).

    PyTorch's own takes only matrices, one at a time and in bfloat16, which costs more than our whole step on a CPU.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: Tensor, weight_decay: float, momentum: float = 0.9) -> None:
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
            gradients = torch.stack([kernel.grad for kernel in kernels]).flatten(2)
            state, momentum = self.state[kernels[0]], group["momentum"]
            velocity = gradients.add(state.get("velocity", 0), alpha=momentum)
            # In bfloat16, which is enough for a mean of ten steps and keeps checkpoints small.
            state["velocity"] = state.get("velocity", velocity).bfloat16().copy_(velocity)
            updates = _orthogonalise(gradients.add_(velocity, alpha=momentum)).mul_(-group["lr"])
            kept = 1 - group["lr"] * group["weight_decay"]
            for kernel, update in zip(kernels, updates, strict=True):
                torch.addcmul(update.view(kernel.shape), kernel, kept, out=kernel)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five quintic Newton-Schulz rounds X <- P(X X^T) X, taken on the small Gram matrix, which becomes P G P."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT.contiguous()
    gram = matrices @ matrices.mT
    identity = torch.eye(gram.shape[1], device=gram.device)
    energy = gram.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-24
    gram, product = gram / energy, identity * energy.rsqrt()
    for _ in range(5):
        polynomial = gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315).add_(identity, alpha=3.4445)
        gram, product = polynomial @ gram @ polynomial, polynomial @ product
    return product @ matrices
