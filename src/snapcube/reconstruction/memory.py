"""Keeping working memory, which glibc would give back after each layer, to pay for every page again."""

import ctypes
import platform

import torch
from torch import Tensor

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of mallopt(3)
_MIB = 2**20


class WorkingMemory:
    """Inside, freed blocks are kept for reuse. Outside, this holds on to up to 160 MiB of them for the next time,
    and glibc's limits are the highest that it would have reached by itself.
    """

    def __init__(self) -> None:
        self._held: list[Tensor] = []

    def __enter__(self) -> None:
        _keep(block=128 * _MIB, total=512 * _MIB)
        self._held.clear()

    def __exit__(self, *exception: object) -> None:
        self._held = [torch.empty(16 * _MIB, dtype=torch.uint8) for _ in range(10)]
        _keep(block=32 * _MIB, total=64 * _MIB)


def _keep(block: int, total: int) -> None:
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, block)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, total)
