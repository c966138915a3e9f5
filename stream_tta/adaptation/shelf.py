"""Tensors that will not change, and are fetched only when they are wanted."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stream_tta.errors import StoreError
from stream_tta.spill_store import Spilled, SpillStore, cut_into_chunks

Held = Tensor | Callable[[], Tensor]

_store = cache(SpillStore)
os.register_at_fork(before=_store.cache_clear)  # two processes must not write to one file


@dataclass(frozen=True, slots=True)
class _Shelved:
    spilled: Spilled
    start: int
    stop: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def __call__(self) -> Tensor:
        try:
            content = self.spilled.read(self.start, self.stop)
        except StoreError as error:  # no fault of a sensor's, and none to wait out
            raise MemoryError(str(error)) from error
        return torch.from_numpy(np.frombuffer(content, self.dtype).reshape(self.shape))


def shelved(state: Mapping[str, Tensor]) -> dict[str, Held]:
    """A copy that takes no memory."""
    pieces = (t.contiguous().numpy(force=True).tobytes() for t in state.values())
    spilled = Spilled(_store(), cut_into_chunks(pieces))
    stops = accumulate(tensor.nbytes for tensor in state.values())
    return {
        name: _Shelved(spilled, stop - t.nbytes, stop, _as_numpy(t.dtype), tuple(t.shape))
        for (name, t), stop in zip(state.items(), stops, strict=True)
    }


class SpilledState(dict[str, Held]):
    """A part of a sensor's state that no frame needs. It is replaced whole, and never changed."""

    def state_dict(self) -> dict[str, Held]:
        return self

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.update(shelved(state) if state else {})


@cache
def _as_numpy(dtype: torch.dtype) -> np.dtype[Any]:
    return torch.empty(0, dtype=dtype).numpy().dtype


def fetch(held: Held) -> Tensor:
    return held if isinstance(held, Tensor) else held()


def fetched(state: Mapping[str, Held]) -> dict[str, Tensor]:
    return {name: fetch(one) for name, one in state.items()}


def at_hand(state: Mapping[str, Held]) -> dict[str, Tensor]:
    return {name: one for name, one in state.items() if isinstance(one, Tensor)}


def bytes_of(state: Mapping[str, Tensor]) -> int:
    return sum(tensor.nbytes for tensor in state.values())


class Captured(Mapping[str, Tensor]):
    """A state that later steps leave alone: copies of what was at hand, and the rest as it is."""

    def __init__(self, state: Mapping[str, Held]) -> None:
        self._state = {**state, **{n: t.to("cpu", copy=True) for n, t in at_hand(state).items()}}

    def __getitem__(self, name: str) -> Tensor:
        return fetch(self._state[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._state)

    def __len__(self) -> int:
        return len(self._state)
