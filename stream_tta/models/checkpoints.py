"""Loads users' checkpoints in the forms in which they are published."""

import pickle
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from stream_tta.errors import UsageError, brief
from stream_tta.models.architecture import Architecture

_WRAPPER_KEYS = ("state_dict", "model_state_dict", "model", "net", "last")
_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")
_ODD_CLASSES = 997
"""A prime, which is the width of no other layer."""


def read_checkpoint(
    path: Path, *, trust_pickle: bool, ignored: Collection[str] = ()
) -> dict[str, Tensor]:
    """The tensors of a checkpoint, without the wrappers that training code puts around them."""
    if not path.is_file():
        raise UsageError(f"No weights file at {path}. Check the path given to --weights.")
    content = _read(path, trust_pickle)
    for _ in range(2):  # as in {"last": {"state_dict": ...}}
        if isinstance(content, Mapping):
            inner = (content.get(key) for key in _WRAPPER_KEYS)
            content = next((c for c in inner if isinstance(c, Mapping | nn.Module)), content)
    if isinstance(content, nn.Module):
        content = content.state_dict()
    if not (
        isinstance(content, Mapping)
        and content
        and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in content.items())
    ):
        raise UsageError(f"{path} holds no state dict. Save the model's state_dict() and use that.")
    kept = {k: v for k, v in content.items() if k.removeprefix(_wrapping([k])) not in ignored}
    wrapping = _wrapping(kept)
    return {name.removeprefix(wrapping): tensor for name, tensor in kept.items()}


def _wrapping(names: Collection[str]) -> str:
    """The wrappers' prefixes that all the names have."""
    found = ""
    while prefix := next(
        (p for p in _WRAPPER_PREFIXES if names and all(n.startswith(found + p) for n in names)), ""
    ):
        found += prefix
    return found


def _read(path: Path, trust_pickle: bool) -> object:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=not trust_pickle)
    except Exception as error:  # unpickling a damaged file can raise anything
        if trust_pickle or not _only_unsafe(path, error):
            raise UsageError(
                f"Cannot read {path} as a checkpoint. It is damaged or something else "
                f"({type(error).__name__}{f': {brief(error)}' if trust_pickle else ''}). "
                "Give a PyTorch or .safetensors file."
            ) from error
        cause = (
            "holds Python objects besides tensors"
            if zipfile.is_zipfile(path)
            else "is in the format from before PyTorch 1.6"
        )
        raise UsageError(
            f"{path} {cause}, so loading it could run code. "
            "If you trust where it came from, add --trust-pickle."
        ) from error


def _only_unsafe(path: Path, error: Exception) -> bool:
    """Whether safe loading refused a real checkpoint, so that trusting it would help."""
    if zipfile.is_zipfile(path):
        return isinstance(error, pickle.UnpicklingError)
    with path.open("rb") as file:
        return file.read(1) == pickle.PROTO


def count_classes(architecture: Architecture, weights: Mapping[str, Tensor]) -> int:
    """How many classes the weights were trained for, from the tensor that grows with them."""
    if architecture.fixed_classes:
        return 0
    probe = architecture.build(_ODD_CLASSES).state_dict()
    head = next(name for name, tensor in probe.items() if tensor.shape[:1] == (_ODD_CLASSES,))
    if head not in weights or weights[head].ndim == 0:
        raise _misfit(architecture, f"{head} is missing")
    if len(weights[head]) < 2:
        raise _misfit(architecture, f"{head} has fewer than two classes")
    return len(weights[head])


def load_network(
    architecture: Architecture, classes: int, weights: Mapping[str, Tensor]
) -> nn.Module:
    """Build the network with these weights, every one of which must have its place."""
    network = architecture.build(classes)
    expected = network.state_dict()
    counters = {k: v for k, v in expected.items() if k.endswith(".num_batches_tracked")}
    # A network of the user's may itself keep everything under "model.".
    lost = "" if _wrapping(weights) else _wrapping(expected)
    given = counters | {lost + name: tensor for name, tensor in weights.items()}
    faults = [f"{name} is missing" for name in expected if name not in given]
    for name, tensor in given.items():
        if name not in expected:
            faults.append(f"{name} has no place in it")
        elif tensor.shape != expected[name].shape:
            faults.append(f"{name} is {list(tensor.shape)}, not {list(expected[name].shape)}")
        elif not tensor.isfinite().all():
            faults.append(f"{name} holds NaN or infinity")
    if faults:
        more = f", and {len(faults) - 1} more" if len(faults) > 1 else ""
        raise _misfit(architecture, faults[0] + more)
    network.load_state_dict(given)
    return network


def _misfit(architecture: Architecture, fault: str) -> UsageError:
    return UsageError(
        f"The weights do not fit {architecture.name}: {fault}. "
        "Check that --model names the architecture of --weights."
    )
