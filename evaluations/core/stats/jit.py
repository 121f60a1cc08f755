"""JIT compilation of kernels with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

import numba

P = ParamSpec("P")
R = TypeVar("R")


def compile_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` as a serial, disk-cached kernel that releases the GIL, so that a thread pool can run it.

    Sums may be reassociated for vectorization. NaN and infinity semantics are preserved.
    """
    kernel: Any = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc"})(function)
    with suppress(RuntimeError):  # No cache directory is writable, so each process recompiles.
        kernel.enable_caching()
    return kernel
