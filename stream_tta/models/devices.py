"""Choosing the device and the number of threads, and running out of its memory."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from stream_tta.errors import UsageError, unknown_name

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
