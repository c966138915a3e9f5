"""A live sensor holds and stores only what differs from the bundle's network."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial

import torch
from torch import Tensor

from stream_tta.adaptation.shelf import Held, fetch
from stream_tta.methods.state import section

MARK = "otherwise_as_bundle"
"""An empty tensor of this name stands among a network's, for all of those that are left out."""
LIVE = "live"
"""The prefix of the network that answers. Only its mark is stored, since it is `mean_weights`."""


def difference(
    state: Mapping[str, Tensor], source: Mapping[str, Tensor], networks: Collection[str]
) -> dict[str, Tensor]:
    """`networks` are the prefixes under which the state has copies of the source."""
    own = {**state, **{f"{prefix}.{MARK}": torch.zeros(0) for prefix in networks}}
    for prefix in networks:
        for name, theirs in source.items():
            if (key := f"{prefix}.{name}") in own and theirs.equal(own[key].to(theirs.device)):
                del own[key]
    return own


def networks_in(state: Iterable[str]) -> list[str]:
    """The prefixes of those that lean on the bundle."""
    return sorted(name.removesuffix(f".{MARK}") for name in state if name.endswith(f".{MARK}"))


def completed(state: Mapping[str, Tensor], source: Mapping[str, Tensor]) -> dict[str, Tensor]:
    absent = {f"{one}.{name}": t for one in networks_in(state) for name, t in source.items()}
    return absent | {name: t for name, t in state.items() if not name.endswith(f".{MARK}")}


def mean_weights(
    state: Mapping[str, Held], source: Mapping[str, Tensor]
) -> dict[str, Callable[[], Tensor]]:
    """The mean of a method's networks, for those of the source's weights that any has changed.

    A teacher is an average of its student's past, so the network half-way between them answers
    about as well as the two together, for half the work.
    """
    networks = [section(state, prefix) for prefix in networks_in(state)]
    return {
        name: partial(_mean, [own.get(name, theirs) for own in networks])
        for name, theirs in source.items()
        if any(name in own for own in networks)
    }


def _mean(parts: list[Held]) -> Tensor:
    """In operations that round alike on every device."""
    first, *others = map(fetch, parts)
    if not first.is_floating_point():
        return first.clone()
    return sum((one.to(first.device) for one in others), first) * (1 / len(parts))
