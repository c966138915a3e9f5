"""A network together with its input normalisation, and the way images reach it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stream_tta.images import Pixels
from stream_tta.models.acceleration import Acceleration
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.outputs import find_conversion


class Classifier(nn.Module):
    """Maps RGB images in [0, 1] to logits. It starts frozen, in evaluation mode."""

    mean: Tensor
    std: Tensor
    __call__: Callable[..., Tensor]

    def __init__(self, network: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network = network
        self.resize(preprocessing)
        self._colours = preprocessing.colours
        self.acceleration = Acceleration()
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)
        self.eval().requires_grad_(False)
        self.lay_out(torch.channels_last)
        try:
            self(self.blank(2))
        except RuntimeError:  # x.view(len(x), -1) needs the plain layout, which is slower
            self.lay_out(torch.contiguous_format)
        ramps = torch.linspace(0, 1, 6 * math.prod(self.shape)).view(2, 3, *self.shape)
        if conversion := find_conversion(self, ramps):
            network.register_forward_hook(conversion)
        self.undoes_activation = bool(conversion and conversion.undo)

    def resize(self, preprocessing: Preprocessing) -> None:
        self.size, self.shape = preprocessing.size, preprocessing.shape

    def blank(self, count: int) -> Tensor:
        """So many black images."""
        return self.mean.new_zeros(count, 3, *self.shape)

    def lay_out(self, layout: torch.memory_format) -> None:
        self._channels_last = layout == torch.channels_last
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.ndim == 4:  # Module.to would fail on one of five
                tensor.data = tensor.data.to(memory_format=layout)

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def forward(self, images: Tensor) -> Tensor:
        return self.acceleration.run(self.network, self.normalise(images))

    def normalise(self, images: Tensor) -> Tensor:
        """The images as the network takes them."""
        layout = torch.channels_last if self._channels_last else torch.contiguous_format
        mean, std = self.mean, self.std
        if not torch.compiler.is_exporting():
            # At a whole image's size: PyTorch does not vectorise a broadcast over 3 values.
            mean, std = (
                one.expand(1, *images.shape[1:]).contiguous(memory_format=torch.channels_last)
                for one in (mean, std)
            )
        inputs = (images - mean).div_(std)
        if self._colours == "grey":
            red, green, blue = inputs.split(1, 1)
            inputs = 0.299 * red + 0.587 * green + 0.114 * blue
        inputs = inputs.flip(1) if self._colours == "bgr" else inputs
        return inputs.contiguous(memory_format=layout)

    def block_parameters(self, blocks: tuple[str, ...]) -> list[nn.Parameter]:
        return [p for name in blocks for p in self.network.get_submodule(name).parameters()]


def to_images(pixels: Pixels | Sequence[Pixels], device: torch.device) -> Tensor:
    """A batch of 8-bit images as the channels-last tensor that a classifier takes."""
    return scaled(upload(pixels, device))


def upload(rows: NDArray[Any] | Sequence[NDArray[Any]], device: torch.device) -> Tensor:
    """Stacked on the device. They go through pinned memory, so that the host need not wait."""
    stacked = torch.from_numpy(np.array(rows, order="C"))
    if torch.device(device).type == "cpu":
        return stacked
    return stacked.pin_memory().to(device, non_blocking=True)


def scaled(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float().div_(255)
