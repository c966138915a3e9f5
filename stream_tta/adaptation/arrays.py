"""What is done for each frame is done in NumPy, where a small operation costs a third as much."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stream_tta.methods.state import prefixed, section

Array = NDArray[Any]


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Tensor]: ...

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None: ...


class ArrayState:
    """Its state is its public attributes: arrays, numbers and others of its kind."""

    def state_dict(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for name, value in self._public().items():
            if isinstance(value, ArrayState):
                state |= prefixed(name, value.state_dict())
            else:
                state[name] = torch.from_numpy(np.asarray(value))
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, value in self._public().items():
            if isinstance(value, ArrayState):
                value.load_state_dict(section(state, name))
            elif isinstance(value, np.ndarray):
                value[...] = state[name].numpy()
            else:
                setattr(self, name, state[name].item())

    def _public(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


def state_of(parts: Mapping[str, Stateful]) -> dict[str, Tensor]:
    return {
        n: t for name, own in parts.items() for n, t in prefixed(name, own.state_dict()).items()
    }


def load_state(parts: Mapping[str, Stateful], state: Mapping[str, Tensor]) -> None:
    for name, part in parts.items():
        part.load_state_dict(section(state, name))


def mean(values: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    """As NumPy's own, without the checks that take most of its time."""
    total: Array = np.add.reduce(values, axis)
    return total * (total.size / max(1, values.size))


def follow(average: Array, value: Array, share: float) -> None:
    average += share * (value - average)


def push(latest: Array, rows: Array) -> None:
    """Put rows at the end, and drop as many from the start."""
    latest[: -len(rows)] = latest[len(rows) :]
    latest[-len(rows) :] = rows


def softmax(logits: Array) -> Array:
    with np.errstate(invalid="ignore"):
        odds = np.exp(logits - logits.max(-1, keepdims=True))
    probabilities: Array = odds / odds.sum(-1, keepdims=True)
    return probabilities


def pooled(grey: Array, side: int) -> Array:
    """Grey images, made so small."""
    return torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(grey), side).numpy()
