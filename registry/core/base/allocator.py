"""Configuration of the C library's memory allocator."""

import ctypes
import platform
from functools import cache

# Parameters of mallopt(3), from <malloc.h>.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3

MMAP_THRESHOLD_BYTES = 32 * 2**20
"""Smaller blocks are allocated on the heap, where they can be reused. This is the largest value that glibc accepts."""
TRIM_THRESHOLD_BYTES = 64 * 2**20
"""The free memory that a heap keeps before returning any to the kernel."""


@cache
def configure_allocator() -> None:
    """Make glibc keep freed memory for reuse. Do nothing with any other C library.

    Each batch of resamples allocates and frees tens of megabytes of temporary arrays. By default glibc returns that
    memory to the kernel every time, and the page faults make a rehearsal of 10,000 patients about 30% slower.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
