"""What a method costs besides time. Solvers have no parameters, and little of their work is of the kind counted."""

from collections.abc import Callable

from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def parameters(method: object) -> int | None:
    return sum(weight.numel() for weight in method.parameters()) if isinstance(method, nn.Module) else None


def multiply_adds(call: Callable[[], object]) -> int:
    """Those of a call's convolutions and matrix products."""
    with FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops() // 2
