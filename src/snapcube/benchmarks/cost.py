"""What a method costs besides time. Solvers have no parameters, and little of their work is of the kind counted."""

from collections.abc import Callable

from torch.utils.flop_counter import FlopCounterMode

from snapcube.methods.method import Method


def parameters(method: Method) -> int | None:
    return sum(weight.numel() for weight in method.parameters()) if method.learned else None


def multiply_adds(call: Callable[[], object]) -> int:
    """Those of a call's convolutions and matrix products."""
    with FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops() // 2
