"""Choosing the device, and looking after the memory."""

import logging
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from stream_tta.errors import UsageError, brief, unknown_name

log = logging.getLogger(__name__)

LEAST_FREE_BYTES = 2**29
"""On a GPU that `auto` takes."""
_FULL = "out of memory|ALLOC_FAILED"
_CAUSES = {
    "(?i)driver": ("its driver is missing, or too old for this PyTorch", "Update the driver"),
    "no kernel image|ARCH_MISMATCH|unable to find an engine|not compatible": (
        "it is too old or too new for this build of PyTorch",
        "Install a build that supports it",
    ),
    f"{_FULL}|busy or unavailable": ("it is full or busy", "Stop what else runs on it"),
}
"""By what PyTorch says."""
_FIX = (
    "Lower --batch-size or --step-size. "
    "With many sensors, or several workers on one GPU, lower --memory-budget."
)
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller, in cgroups of version 2 and 1."""


def select_device(name: str) -> torch.device:
    """The device for `--device`. It also sets the process up to compute repeatably there."""
    device = find_device(name)
    if device.type == "cuda":
        _ask_for_determinism()
    return device


def _ask_for_determinism() -> None:
    if not is_strict():  # or another model of this process would change its rounding
        use_fused_attention(False)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    cudnn, cuda = torch.backends.cudnn, torch.backends.cuda
    cudnn.deterministic, cudnn.benchmark = True, False
    cudnn.allow_tf32 = cuda.matmul.allow_tf32 = True
    cuda.enable_cudnn_sdp(False)


def is_strict() -> bool:
    """Whether PyTorch refuses the operations that would not repeat."""
    return torch.get_deterministic_debug_mode() == 2


def use_fused_attention(fused: bool) -> None:
    """Its gradient repeats only if PyTorch refuses every operation that would not.

    Otherwise PyTorch warns of those, once and by name.
    """
    torch.use_deterministic_algorithms(True, warn_only=not fused)
    torch.backends.cuda.enable_flash_sdp(fused)
    torch.backends.cuda.enable_mem_efficient_sdp(fused)


def find_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise unknown_name("device", name, ("auto", "cpu", "cuda", "cuda:N"))
    if name == "cpu" or (name == "auto" and not torch.cuda.device_count()):
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise UsageError(f"There is no {name}: PyTorch sees {count} GPUs. Use --device auto.")
    if not (fault := _try_out(device, LEAST_FREE_BYTES if name == "auto" else 0)):
        return device
    if name != "auto":
        raise UsageError(f"Cannot use {name}: {fault}, or use --device cpu.")
    log.warning("Computing on the CPU, since the GPU cannot be used: %s.", fault)
    return torch.device("cpu")


def _try_out(device: torch.device, spare_bytes: int) -> str | None:
    """What is wrong with a GPU. One that is listed may still fail at its first operation."""
    os.environ.setdefault(
        "CUBLAS_WORKSPACE_CONFIG", ":4096:8"
    )  # before cuBLAS starts; for determinism
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(1, 1, 2, 2, device=device)
            (torch.conv2d(ones, ones) @ ones[..., :1, :]).sum().item()
            torch.empty(spare_bytes, dtype=torch.uint8, device=device)
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        causes = (cause for sign, cause in _CAUSES.items() if re.search(sign, str(error)))
        cause, fix = next(causes, ("it fails", "Check it with nvidia-smi"))
        return f"{cause} ({brief(error)}). {fix}"
    return None


def describe_processor(device: torch.device) -> str:
    """As far as it decides the rounding."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"


def memory_of(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[1]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_container_limits()])


def _container_limits() -> Iterator[int]:
    """Those of the process's cgroup, and of each above it."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, place = line.split(":", 2)
        for group in (own := Path(place.lstrip("/")), *own.parents):
            with suppress(KeyError, OSError, ValueError):  # it is not mounted, or has no limit
                yield int((_CGROUPS / controller / group / _LIMIT_FILES[controller]).read_text())


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError)
        and bool(re.search(f"can't allocate memory|{_FULL}", brief(error)))
    )


def is_machine_fault(error: Exception) -> bool:
    """Whether the memory or the GPU has failed, so that a replay would not fail alike."""
    return is_out_of_memory(error) or (
        isinstance(error, RuntimeError) and bool(re.search("CUDA|CUBLAS|cuDNN", brief(error)))
    )


@contextmanager
def naming_memory_settings(fix: str = _FIX) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or re.search(_FULL, brief(error)):
            raise UsageError(f"The GPU is out of memory. {fix}") from error
        raise
