"""Has glibc keep freed memory for the next step. It holds for the whole process, and for good.

Otherwise large blocks go back to the kernel, which then faults in and zeroes every page anew:
millions in a step at 224 pixels. On the heap that happens once, but the heap fragments.
"""

import ctypes
import os
import platform

from stream_tta.errors import UsageError

_M_MXFAST, _M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = 1, -1, -2, -3, -4
_M_ARENA_MAX = -8
_BOUNDED = {_M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**31 - 1, _M_TOP_PAD: 2**26}
"""Blocks of up to 32 MiB, which fragment it little. The pad keeps the other threads' heaps."""
_UNBOUNDED = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1, _M_MXFAST: 0}
_THRIFTY = _BOUNDED | {_M_MMAP_THRESHOLD: 2**23, _M_TRIM_THRESHOLD: 2**27}
"""With larger blocks on the heap, its gaps would double the peak of an update in pieces."""
_SHARED = {_M_ARENA_MAX: 2}
"""Or each thread that has ever trained would keep an update's peak in an arena of its own."""
_TUNING = "MALLOC_TRIM", "MALLOC_MMAP", "MALLOC_TOP", "MALLOC_ARENA"
_GLIBC = platform.libc_ver()[0] == "glibc"


def keep_freed_memory(*, unbounded: bool, thrifty: bool = False) -> None:
    """`unbounded` is --reuse-memory. Without it, a user's own tuning of glibc is left alone."""
    if unbounded and not _GLIBC:
        raise UsageError("--reuse-memory tunes glibc, which this system lacks. Leave it out.")
    tuned = "glibc.malloc." in os.environ.get("GLIBC_TUNABLES", "") or any(
        name.startswith(_TUNING) for name in os.environ
    )
    if unbounded or (_GLIBC and not tuned):
        wanted = _UNBOUNDED if unbounded else _THRIFTY if thrifty else _BOUNDED
        for option, value in (_SHARED | wanted).items():
            ctypes.CDLL(None).mallopt(option, value)


def return_freed_memory() -> None:
    """What is kept by now goes back to the kernel. The next step faults in what it needs."""
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
