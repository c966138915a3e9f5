"""A user's own network, from a function or class in their module."""

import sys
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError
from torch import nn

from stream_tta.errors import UsageError, brief
from stream_tta.models.architecture import Architecture, Published
from stream_tta.models.manifest import Preprocessing


def import_from_user(target: str) -> Any:
    """MODULE:NAME. The working directory is searched last."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    return resolve_name(target)


def python_architecture(target: str) -> Architecture:
    """MODULE:FACTORY. The network that it returns may have `preprocessing` and `classes`."""
    spec = f"python:{target}"
    module, _, factory = target.partition(":")
    if not (module and factory):
        raise UsageError(f"{spec} is incomplete. Give python:MODULE:FACTORY.")

    def build(_: int = 0) -> nn.Module:
        if unused:
            return unused.pop()
        try:
            network = import_from_user(target)()
        except Exception as error:  # the user's code can raise anything
            raise UsageError(
                f"Cannot call {spec} ({type(error).__name__}: {brief(error)}). It must take no "
                "arguments, and its module be installed, on PYTHONPATH or in this folder."
            ) from error
        if not isinstance(network, nn.Module):
            raise UsageError(f"{spec} returns {type(network).__name__}. Return a torch.nn.Module.")
        return network

    unused: list[nn.Module] = []
    unused.append(network := build())  # to read its attributes. It serves the first caller too
    classes = getattr(network, "classes", None)
    names = [str(name) for name in classes] if isinstance(classes, list | tuple) else None
    preprocessing = _preprocessing(spec, getattr(network, "preprocessing", None))
    return Architecture(spec, build, preprocessing, lambda: Published(network, names), True)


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
