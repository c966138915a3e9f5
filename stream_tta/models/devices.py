"""Choosing the device and the number of threads."""

import re

import torch

from stream_tta.errors import UsageError, unknown_name


def select_device(name: str, threads: int | None = None) -> torch.device:
    """The device for `--device`. It also sets the process up to compute repeatably there."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise unknown_name("device", name, ("auto", "cpu", "cuda", "cuda:N"))
    device = torch.device(name)
    if device.type == "cuda":
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            raise UsageError(f"There is no {name}: PyTorch sees {count} GPUs. Use --device auto.")
        torch.backends.cudnn.deterministic = True
    if threads is not None:
        torch.set_num_threads(threads)
    return device
