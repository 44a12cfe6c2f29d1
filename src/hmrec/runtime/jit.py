"""The decorator for every numba kernel."""

from collections.abc import Callable
from typing import Any

import numba


def compile_kernel(fastmath: bool | set[str] = False) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit` without the GIL, with an on-disk cache if one of numba's cache directories is writable.

    `fastmath` is passed to numba: a boolean, or the set of LLVM fast-math flags to enable.
    """

    def compile_function(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(function, cache=True, nogil=True, fastmath=fastmath)
        except RuntimeError:  # "no locator available": each process compiles the kernel again
            return numba.njit(function, nogil=True, fastmath=fastmath)

    return compile_function
