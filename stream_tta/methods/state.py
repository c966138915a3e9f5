"""Turns the parts of a method into flat, named tensors, and back."""

from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

Part = nn.Module | Optimizer | torch.Generator | Tensor
"""A tensor is changed in place, or through `.data` if its shape is to change."""
Parts = Mapping[str, Part]
T = TypeVar("T")


def gather(parts: Parts) -> dict[str, Tensor]:
    state: dict[str, Tensor] = {}
    for name, part in parts.items():
        match part:
            case nn.Module():
                state |= prefixed(name, part.state_dict())
            case Optimizer():
                state |= prefixed(name, _moments(part))
            case Tensor():
                state[name] = part.detach()
            case _:
                state[name] = part.get_state()
    return state


def scatter(parts: Parts, state: Mapping[str, Tensor]) -> None:
    for name, part in parts.items():
        match part:
            case nn.Module():
                part.load_state_dict(section(state, name))
            case Optimizer():
                _load_moments(part, section(state, name))
            case Tensor():
                part.data = state[name].to(part, copy=True)
            case _:
                part.set_state(state[name].clone())


def prefixed(prefix: str, state: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}.{name}": tensor for name, tensor in state.items()}


def section(state: Mapping[str, T], prefix: str) -> dict[str, T]:
    """The tensors under `prefix`, named without it."""
    start = f"{prefix}."
    return {name.removeprefix(start): t for name, t in state.items() if name.startswith(start)}


def parameters_of(optimiser: Optimizer) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def laid_out_like(parameter: Tensor, tensor: Tensor) -> Tensor:
    """A copy of `tensor` with the parameter's strides.

    Fused optimisers pair elements by their place in memory, so a channels-last parameter with a
    contiguous moment or gradient would be stepped wrongly, and silently.
    """
    return torch.empty_like(parameter).copy_(tensor)


def _moments(optimiser: Optimizer) -> dict[str, Tensor]:
    return {
        f"{index}.{name}": tensor
        for index, parameter in enumerate(parameters_of(optimiser))
        for name, tensor in optimiser.state.get(parameter, {}).items()
    }


def _load_moments(optimiser: Optimizer, tensors: Mapping[str, Tensor]) -> None:
    parameters = parameters_of(optimiser)
    optimiser.state.clear()
    for key, tensor in tensors.items():
        index, name = key.split(".")
        parameter = parameters[int(index)]
        if name != "step" and tensor.shape == parameter.shape:
            optimiser.state[parameter][name] = laid_out_like(parameter, tensor)
        else:  # a scalar, such as a count of steps, which only some keep beside the parameter
            beside = optimiser.defaults.get("fused") or optimiser.defaults.get("capturable")
            device = parameter.device if beside or tensor.ndim else "cpu"
            optimiser.state[parameter][name] = tensor.to(device, copy=True)
