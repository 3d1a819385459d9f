"""The command's own process keeps working memory. The library leaves its host's allocator alone."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of mallopt(3)
_LARGEST_BLOCK, _KEPT = 2**25, 2**28  # bytes


def keep_working_memory() -> None:
    """glibc would give it back after each frame or tile, and pay for every page again."""
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK)
        glibc.mallopt(_M_TRIM_THRESHOLD, _KEPT)
