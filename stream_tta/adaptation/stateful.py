"""The one way in which a sensor's parts declare their state.

    class Gain(Stateful):
        total: float = stored("total")

The stored name is the format, so the attribute's own name is free to change.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.shelf import Held
from stream_tta.methods.state import prefixed, section

INLINE = ""
"""The name of a part whose own names need no prefix."""


class _Declaration(NamedTuple):
    name: str


def stored(name: str) -> Any:
    """The attribute may hold a number, an array, a tensor or a list of arrays; None, which is not
    stored; or anything with a `state_dict`, or a dict of such parts. Those must exist to be loaded.
    """
    return _Declaration(name)


class Stateful:
    _declared: ClassVar[dict[str, str]] = {}
    """Stored names by attribute."""

    def __init_subclass__(cls) -> None:
        own = {key: one.name for key, one in vars(cls).items() if isinstance(one, _Declaration)}
        cls._declared = cls._declared | own

    def state_dict(self) -> dict[str, Held]:
        """The tensors are the live ones."""
        state: dict[str, Held] = {}
        for attribute, name in self._declared.items():
            state |= _saved(name, getattr(self, attribute))
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for attribute, name in self._declared.items():
            setattr(self, attribute, _loaded(name, getattr(self, attribute), state))


def _saved(name: str, value: Any) -> dict[str, Held]:
    if hasattr(value, "state_dict"):
        return prefixed(name, value.state_dict()) if name else dict(value.state_dict())
    if isinstance(value, dict):
        parts = (_saved(f"{name}.{key}", part) for key, part in value.items())
        return {key: held for part in parts for key, held in part.items()}
    if value is None or (isinstance(value, list) and not value):
        return {}
    return {name: value if isinstance(value, Tensor) else torch.from_numpy(np.asarray(value))}


def _loaded(name: str, value: Any, state: Mapping[str, Tensor]) -> Any:
    """What takes the place of the value that a new part has."""
    match value:
        case _ if hasattr(value, "load_state_dict"):
            value.load_state_dict(section(state, name) if name else state)
        case dict():
            for key, part in value.items():
                _loaded(f"{name}.{key}", part, state)
        case np.ndarray():
            value[...] = state[name].numpy()
        case Tensor():
            return state[name].to(value, copy=True)
        case list():
            return list(state[name].numpy()) if name in state else []
        case _ if value is not None or name in state:
            return state[name].numpy() if state[name].ndim else state[name].item()
    return value
