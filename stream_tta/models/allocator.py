"""--reuse-memory: keeping the pages of large tensors from one step to the next."""

import ctypes
import platform

from stream_tta.errors import UsageError

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX = 1, -1, -4


def keep_freed_memory() -> None:
    """For the whole process, and for good.

    glibc maps each block of over 32 MiB anew, and the kernel then faults in and zeroes every page:
    millions in a step at 224 pixels. On the heap that happens once, but the heap fragments.
    """
    if platform.libc_ver()[0] != "glibc":
        raise UsageError("--reuse-memory tunes glibc, which this system lacks. Leave it out.")
    for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_MXFAST, 0)):
        ctypes.CDLL(None).mallopt(option, value)
