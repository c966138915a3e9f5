"""Weights that no sensor trains are kept once, in the source model."""

from collections.abc import Mapping

from torch import Tensor, nn


def share_untrained(twin: nn.Module, source: nn.Module) -> None:
    """For a copy in which nothing but an optimiser, made by now, changes a parameter."""
    for ours, theirs in zip(twin.parameters(), source.parameters(), strict=True):
        if not ours.requires_grad:
            ours.data = theirs.data


def unshared(state: Mapping[str, Tensor], source: nn.Module) -> dict[str, Tensor]:
    """The part of a state that can change."""
    shared = {parameter.data_ptr() for parameter in source.parameters()}
    return {name: tensor for name, tensor in state.items() if tensor.data_ptr() not in shared}


def copied(state: Mapping[str, Tensor], source: nn.Module) -> dict[str, Tensor]:
    """A whole state that later steps leave alone."""
    return {**state, **{name: tensor.clone() for name, tensor in unshared(state, source).items()}}
