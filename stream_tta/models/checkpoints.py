"""Loads users' checkpoints in the forms in which they are published."""

import logging
import pickle
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from stream_tta.errors import UsageError, brief, unknown_name
from stream_tta.models.alignment import attach_saved
from stream_tta.models.architecture import Architecture
from stream_tta.models.frozen_norms import thaw
from stream_tta.models.outputs import Headed

log = logging.getLogger(__name__)

MAX_DEPTH = 8
"""Of the dicts within a checkpoint."""
_USUAL_KEYS = ("state_dict", "model_state_dict", "model", "net", "last", "module", "_orig_mod")
"""Of several sets of weights, the one under these alone is taken, or else the first."""
_COUNTER = "num_batches_tracked"
_ODD_CLASSES = 997
"""A prime, which is the width of no other layer."""


def read_checkpoint(
    path: Path, architecture: Architecture, key: str | None = None, *, trust_pickle: bool = False
) -> dict[str, Tensor]:
    """The network's weights, from wherever in a checkpoint its training code has put them."""
    if not path.is_file():
        raise UsageError(f"No weights file at {path}. Check the path given to --weights.")
    groups = dict(_groups(_read(path, trust_pickle)))
    tensors = {start + name: t for start, group in groups.items() for name, t in group.items()}
    if not tensors:
        raise UsageError(f"{path} holds no state dict. Save the model's state_dict() and use that.")
    layout = architecture.build(_ODD_CLASSES).state_dict()
    # A network of the user's may itself keep everything under "model.", which its file may lack.
    first = next(iter(layout), "").split(".")[0] + "."
    wrapped = first[:-1] in _USUAL_KEYS and all(name.startswith(first) for name in layout)
    names = [name.removeprefix(first if wrapped else "") for name in layout]
    prefix = _choose(path, find_weights(tensors, names), key)

    modules, weights, strays = {name.split(".")[0] for name in names}, {}, []
    for start, group in groups.items():
        for name, tensor in group.items():
            own = (start + name).removeprefix(prefix)
            if own in architecture.ignored:
                continue
            # Within its modules, a tensor too many is a sign of a deeper network's weights.
            if (start + name).startswith(prefix) and own.split(".")[0] in modules:
                weights[(first if wrapped else "") + own] = tensor
            elif prefix.startswith(start) and any(f"{start}{n}".startswith(prefix) for n in group):
                strays.append(name)
    if strays:
        message = "%s has tensors with no place in the network, which are left out: %s%s."
        log.warning(
            message, path, ", ".join(strays[:5]), f" and {len(strays) - 5} more" * (len(strays) > 5)
        )
    return weights


def _groups(
    content: object, start: str = "", depth: int = 0
) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """The tensors of each dict, after the keys that lead to it."""
    if isinstance(content, nn.Module):
        content = content.state_dict()
    if isinstance(content, Mapping) and depth <= MAX_DEPTH:
        yield start, {f"{k}": v for k, v in content.items() if isinstance(v, Tensor)}
        for name, inner in content.items():
            yield from _groups(inner, f"{start}{name}.", depth + 1)


def find_weights(given: Collection[str], names: Collection[str]) -> list[str]:
    """The prefixes under which the most of a network's names are found, in their order."""
    wanted = {name for name in names if not name.endswith(_COUNTER)}
    found = Counter(
        name[:at]
        for name in given
        for at in (0, *(place + 1 for place, letter in enumerate(name) if letter == "."))
        if name[at:] in wanted
    )
    return [prefix for prefix, count in found.items() if count == max(found.values())]


def _choose(path: Path, prefixes: list[str], key: str | None) -> str:
    sets = {prefix.rstrip(".") or ".": prefix for prefix in prefixes or [""]}
    if key is not None:
        if not (found := [name for name in sets if f"{name}.".startswith(f"{key}.")]):
            raise unknown_name("--weights-key", key, sets)
        sets = {name: sets[name] for name in ([key] if key in sets else found)}
    usual = (name for name in sets if set(filter(None, name.split("."))) <= set(_USUAL_KEYS))
    chosen = next(usual, next(iter(sets)))
    if others := [name for name in sets if name != chosen]:
        message = (
            "%s has several sets of weights, and %r is taken. For another, add --weights-key %s."
        )
        log.warning(message, path, chosen, " or ".join(others[:5]))
    return sets[chosen]


def _read(path: Path, trust_pickle: bool) -> object:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        if not (trust_pickle or zipfile.is_zipfile(path)):  # which some PyTorch would load
            raise pickle.UnpicklingError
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
    """How many outputs the weights were trained for, from the tensor that grows with them."""
    if architecture.fixed_classes or Headed.HEAD in weights:
        return 0
    probe = architecture.build(_ODD_CLASSES).state_dict()
    head = next((name for name, t in probe.items() if t.shape[:1] == (_ODD_CLASSES,)), "")
    if head not in weights and architecture.backbone:
        return 0
    if head not in weights or weights[head].ndim == 0 or not len(weights[head]):
        raise _misfit(architecture, f"{head} is missing")
    return len(weights[head])


def load_network(
    architecture: Architecture, classes: int, weights: Mapping[str, Tensor]
) -> nn.Module:
    """Build the network with these weights, every one of which must have its place."""
    network = architecture.build(classes)
    if (head := weights.get(Headed.HEAD)) is not None:
        network = Headed(network, head.shape[1], len(head))
    _fit_to_grey(network, weights)
    attach_saved(network, weights)
    # A bundle has counters for the layers that `prepare` has thawed. An earlier one keeps its own.
    thaw(network, lambda name: f"{name}.{_COUNTER}" in weights)
    expected = network.state_dict()
    given = {k: v for k, v in expected.items() if k.endswith(_COUNTER)} | dict(weights)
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


def _fit_to_grey(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Where training has replaced the first convolution with one for a single channel."""
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d) and layer.in_channels == 3:
            given = weights.get(f"{name}.weight", layer.weight)
            if given.shape == layer.weight[:, :1].shape:
                layer.in_channels, layer.weight = 1, nn.Parameter(torch.zeros(given.shape))


def _misfit(architecture: Architecture, fault: str) -> UsageError:
    fix = "Check that --model names the architecture of --weights"
    if "pos" in fault and " is [" in fault:
        fix += ", and that --input-size is what they were trained at"
    elif architecture.config:
        fix += ". If save_pretrained wrote them, give their folder as hf:FOLDER"
    return UsageError(f"The weights do not fit {architecture.name}: {fault}. {fix}.")
