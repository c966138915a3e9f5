"""A live sensor holds and stores only what differs from the bundle's network."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import torch
from torch import Tensor

from stream_tta.models.classifier import Classifier

MARK = "otherwise_as_bundle"
"""An empty tensor of this name stands among a network's, for all of those that are left out."""


class Differences:
    def __init__(self, source: Classifier) -> None:
        self.source = source.network.state_dict()

    @cached_property
    def _on_host(self) -> dict[str, Tensor]:
        return {name: tensor.cpu() for name, tensor in self.source.items()}

    def of(self, state: Mapping[str, Tensor], networks: Iterable[str]) -> dict[str, Tensor]:
        """`networks` are the prefixes under which the state has copies of the network."""
        own = dict(state)
        for prefix in networks:
            for name in self.source:
                if (key := f"{prefix}.{name}") in own and self._is_source(name, own[key]):
                    del own[key]
                    own[f"{prefix}.{MARK}"] = torch.zeros(0)
        return own

    def _is_source(self, name: str, tensor: Tensor) -> bool:
        same_memory = tensor.data_ptr() == self.source[name].data_ptr()
        return same_memory or torch.equal(tensor.cpu(), self._on_host[name])


def leans_on_bundle(state: Iterable[str]) -> bool:
    return any(name.endswith(f".{MARK}") for name in state)


def completed(state: Mapping[str, Tensor], source: Mapping[str, Tensor]) -> dict[str, Tensor]:
    marks = [name for name in state if name.endswith(f".{MARK}")]
    absent = {mark.removesuffix(MARK) + name: t for mark in marks for name, t in source.items()}
    return absent | {name: tensor for name, tensor in state.items() if name not in marks}
