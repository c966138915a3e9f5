"""A user's own network, from a function or class in their module."""

import copy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError
from torch import nn

from stream_tta.errors import UsageError, brief
from stream_tta.models.architecture import Architecture, Published
from stream_tta.models.manifest import Preprocessing

IN_MEMORY = "module:"
"""How the name of an architecture begins that only its own program can build."""


def import_from_user(target: str) -> Any:
    """MODULE:NAME. The working directory is searched last."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    return resolve_name(target)


def python_architecture(target: str) -> Architecture:
    """MODULE:FACTORY."""
    spec = f"python:{target}"
    module, _, factory = target.partition(":")
    if not (module and factory):
        raise UsageError(f"{spec} is incomplete. Give python:MODULE:FACTORY.")

    def build(_: int = 0) -> nn.Module:
        try:
            network = import_from_user(target)()
        except Exception as error:  # the user's code can raise anything
            raise UsageError(
                f"Cannot call {spec} ({type(error).__name__}: {brief(error)}). It must take no "
                "arguments, and its module be installed, on PYTHONPATH or in this folder."
            ) from error
        if not isinstance(network, nn.Module):
            raise UsageError(f"{spec} returns {type(network).__name__}. Return a torch.nn.Module.")
        return own_copy(spec, network)  # a factory may well return the one that its program uses

    return described_by(spec, build(), build)


def module_architecture(module: object) -> Architecture:
    """Of a network in memory."""
    if not isinstance(module, nn.Module):
        raise UsageError(f"The model is a {type(module).__name__}. Give a torch.nn.Module.")
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return module_architecture(module.module)
    name = IN_MEMORY + type(module).__name__
    return described_by(name, own_copy(name, module), lambda _: own_copy(name, module))


def own_copy(spec: str, network: nn.Module) -> nn.Module:
    try:
        return copy.deepcopy(network).to("cpu").float()
    except Exception as error:  # the user's code can raise anything
        raise UsageError(
            f"Cannot copy {spec} ({brief(error)}). Each sensor needs a copy: see that "
            "copy.deepcopy works on it."
        ) from error


def described_by(spec: str, network: nn.Module, build: Callable[[int], nn.Module]) -> Architecture:
    """The network may have `preprocessing` and `classes`."""
    by_number = getattr(getattr(network, "config", None), "id2label", None)  # transformers' way
    named = isinstance(by_number, Mapping) and by_number.get(0, "LABEL_0") != "LABEL_0"
    classes = getattr(network, "classes", in_order(by_number) if named else None)
    names = [str(name) for name in classes] if isinstance(classes, list | tuple) else None
    preprocessing = _preprocessing(spec, getattr(network, "preprocessing", None))
    return Architecture(spec, build, preprocessing, lambda: Published(network, names), True)


def in_order(classes: Any) -> list[str]:
    """Names from a sequence, or from a mapping with their numbers on either side."""
    if not isinstance(classes, Mapping):
        return [str(name) for name in classes]
    if all(isinstance(number, int) for number in classes.values()):
        return [str(name) for name in sorted(classes, key=classes.__getitem__)]
    return [str(classes[number]) for number in sorted(classes, key=lambda n: (len(str(n)), n))]


def _preprocessing(spec: str, stated: object) -> Preprocessing | None:
    if not isinstance(stated, Mapping):
        return None
    try:
        return Preprocessing.model_validate(stated, extra="forbid")
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(
            f"The preprocessing of {spec} is wrong at {first['loc'][0]!r}: {first['msg']}. "
            f"Its keys are {', '.join(Preprocessing.model_fields)}."
        ) from error
