"""Configuration of glibc's allocator.

By default each thread's arena retains freed memory, so the peak usages of all stages and threads add up.
"""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
# The parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8

_MAX_RETAINED_BYTES = 1 << 30


def configure_single_heap() -> None:
    """Make all threads share one arena. Only the command line calls this: a library must not change the allocator."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        # Let each batch reuse the previous batch's pages, which avoids page faults. With its default thresholds, glibc
        # would return a block as large as a feature table to the operating system.
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, _MAX_RETAINED_BYTES)


def release_free_memory() -> None:
    """Return the heap's free pages to the operating system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
