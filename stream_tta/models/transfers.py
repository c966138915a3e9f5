"""Copies between the host and the device. With --pinned, the step does not wait for them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from stream_tta.images import Pixels
from stream_tta.models.classifier import Classifier, scaled, to_images
from stream_tta.models.sharing import copied, unshared


class Transfers:
    def __init__(self, model: Classifier, *, pinned: bool) -> None:
        self._model, self._pinned = model, pinned

    def to_device(self, frames: Sequence[Pixels]) -> Tensor:
        """As the model takes them. They travel as 8 bits."""
        device = self._model.device
        if not self._pinned:
            return to_images(np.stack(frames), device)
        shape = (len(frames), *frames[0].shape)
        # PyTorch reuses the staging memory once it is free.
        staged = torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
        np.stack(frames, out=staged.numpy())
        return scaled(staged.to(device, non_blocking=True))

    def to_host(self, state: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """A copy that later steps leave alone."""
        if self._pinned:
            return HostCopy(copied(state, self._model), self._model.device)
        own = unshared(state, self._model)
        return {name: tensor.to("cpu", copy=name in own) for name, tensor in state.items()}


class HostCopy(Mapping[str, Tensor]):
    """Tensors on their way to the host, on a stream of their own. Reading one waits for all.

    Nothing may change the originals.
    """

    def __init__(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        streams = torch.get_device_module(device)
        self._originals = dict(tensors)  # so that their memory is not reused under the copy
        self._side = streams.Stream(**({"device": device} if device.type == "cuda" else {}))
        self._side.wait_stream(streams.current_stream(device))
        self._arrived = streams.Event()
        with streams.stream(self._side):
            self._copies = {name: t.to("cpu", non_blocking=True) for name, t in tensors.items()}
            self._arrived.record(self._side)

    def __getitem__(self, name: str) -> Tensor:
        if self._originals:
            self._arrived.synchronize()
            self._originals = {}
        return self._copies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._copies)

    def __len__(self) -> int:
        return len(self._copies)
