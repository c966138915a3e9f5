"""Choosing the device and the number of threads, and looking after the memory."""

import ctypes
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from stream_tta.errors import UsageError, unknown_name

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX = 1, -1, -4
_FIX = (
    "Lower --batch-size, or use --precision bf16. "
    "With many sensors, lower --idle-timeout or start more workers."
)


def select_device(name: str, threads: int | None = None) -> torch.device:
    """The device for `--device`. It also sets the process up to compute repeatably there."""
    device = find_device(name)
    if device.type == "cuda":
        torch.backends.cudnn.deterministic = True
    if threads is not None:
        torch.set_num_threads(threads)
    return device


def find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise unknown_name("device", name, ("auto", "cpu", "cuda", "cuda:N"))
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise UsageError(f"There is no {name}: PyTorch sees {count} GPUs. Use --device auto.")
    return device


@contextmanager
def naming_memory_settings(fix: str = _FIX) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UsageError(f"The GPU is out of memory. {fix}") from error


def keep_freed_memory() -> None:
    """--reuse-memory, for the whole process and for good.

    glibc maps each block of over 32 MiB anew, and the kernel then faults in and zeroes every page:
    millions in a step at 224 pixels. On the heap that happens once, but the heap fragments.
    """
    if platform.libc_ver()[0] != "glibc":
        raise UsageError("--reuse-memory tunes glibc, which this system lacks. Leave it out.")
    for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_MXFAST, 0)):
        ctypes.CDLL(None).mallopt(option, value)
