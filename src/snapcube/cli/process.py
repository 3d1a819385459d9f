"""Settings for the command's own process. The library leaves its host's allocator and threads alone."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of mallopt(3)
_LARGEST_BLOCK, _KEPT = 2**25, 2**28  # bytes
_SPINS = 1000  # in place of 300,000


def keep_working_memory() -> None:
    """glibc would give it back after each frame or tile, and pay for every page again."""
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK)
        glibc.mallopt(_M_TRIM_THRESHOLD, _KEPT)


def share_cores() -> None:
    """GNU OpenMP's idle threads spin, and so starve the writer of cubes or a worker whose core is busy.

    This counts only before PyTorch is imported.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))
