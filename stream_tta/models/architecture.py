"""What we know of a kind of network, wherever its code comes from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from torch import nn

from stream_tta.errors import UsageError, brief
from stream_tta.images import Size
from stream_tta.models.manifest import Preprocessing


@dataclass(frozen=True)
class Published:
    """A network with the weights that come with it."""

    network: nn.Module
    classes: Sequence[str] | None = None


@dataclass(frozen=True)
class Architecture:
    name: str
    build: Callable[[int], nn.Module]
    """Makes a network for so many classes, to load weights into. It downloads nothing."""
    preprocessing: Preprocessing | None
    """What its published checkpoints expect, if it says."""
    published: Callable[[], Published] | None = None
    fixed_classes: bool = False
    """Whether `build` decides the number of classes by itself."""
    checkpoint: Callable[[Path | None], Path] | None = None
    """Given the cache, gets the file of its published weights, if that is how they come."""
    classes: Sequence[str] | None = None
    """Its classes' names, with any weights for that many."""
    ignored: tuple[str, ...] = ()
    """Tensors that a checkpoint may have, and that the network has no need of."""
    backbone: bool = False
    """Whether `build(0)` gives the network without a head."""
    config: dict[str, Any] | None = None
    """What a bundle must keep, to build it again."""
    size: Size | None = None
    """Of its input, if that is all that it says of its preprocessing."""
    needs_source: bool = False
    """Whether its BatchNorm layers have no statistics, until source images give them some."""


def download(spec: str, fetch: Callable[[], nn.Module]) -> nn.Module:
    try:
        return fetch()
    except Exception as error:  # the hubs' clients raise many types
        raise UsageError(
            f"Cannot get the weights of {spec}: {brief(error)}. "
            "Check the connection, or give a checkpoint to --weights."
        ) from error


def unknown_model(zoo: str, name: str, known: Sequence[str]) -> UsageError:
    """A zoo has too many names to list."""
    nearest = ", ".join(f"{zoo}:{match}" for match in get_close_matches(name.lower(), known))
    fix = f"The nearest: {nearest}." if nearest else f"{zoo}'s list_models() gives the names."
    return UsageError(f"{zoo} has no model {name!r}. {fix}")
