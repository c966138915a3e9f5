"""Copies between the host and a GPU that the step does not wait for: --pinned."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from stream_tta.images import Pixels


def stack_pinned(frames: Sequence[Pixels], device: torch.device) -> Tensor:
    """The frames on the device, still 8-bit. PyTorch reuses the staging memory once it is free."""
    shape = (len(frames), *frames[0].shape)
    staged = torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
    np.stack(frames, out=staged.numpy())
    return staged.to(device, non_blocking=True)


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
