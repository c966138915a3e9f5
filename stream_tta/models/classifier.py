"""A network together with its input normalisation, and the way images reach it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from stream_tta.images import Pixels
from stream_tta.models.acceleration import Acceleration
from stream_tta.models.manifest import Preprocessing


class Classifier(nn.Module):
    """Maps RGB images in [0, 1] to logits. It starts frozen, in evaluation mode."""

    mean: Tensor
    std: Tensor
    __call__: Callable[..., Tensor]

    def __init__(self, network: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network = network
        self.size = preprocessing.size
        self.acceleration = Acceleration()
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)
        self.eval().requires_grad_(False)
        self.lay_out(torch.channels_last)
        try:
            self(torch.zeros(2, 3, self.size, self.size))
        except RuntimeError:  # x.view(len(x), -1) needs the plain layout, which is slower
            self.lay_out(torch.contiguous_format)
        if inverse := _find_inverse(self):
            network.register_forward_hook(inverse)
        self.undoes_activation = inverse is not None

    def lay_out(self, layout: torch.memory_format) -> None:
        self._channels_last = layout == torch.channels_last
        self.to(memory_format=layout)

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def forward(self, images: Tensor) -> Tensor:
        return self.acceleration.run(self.network, self.normalise(images))

    def normalise(self, images: Tensor) -> Tensor:
        """The images as the network takes them."""
        layout = torch.channels_last if self._channels_last else torch.contiguous_format
        # At a whole image's size, since arithmetic that broadcasts over 3 values is not vectorised.
        mean, std = (
            one.expand(1, *images.shape[1:]).contiguous(memory_format=torch.channels_last)
            for one in (self.mean, self.std)
        )
        return (images - mean).div_(std).contiguous(memory_format=layout)

    def block_parameters(self, blocks: tuple[str, ...]) -> list[nn.Parameter]:
        return [p for name in blocks for p in self.network.get_submodule(name).parameters()]


def _find_inverse(model: Classifier) -> Callable[..., Tensor] | None:
    """What turns a network's output back into logits, if it ends in a softmax or a sigmoid."""
    images = torch.linspace(0, 1, 6 * model.size**2).view(2, 3, model.size, model.size)
    output = model(images)
    if not (
        isinstance(output, Tensor) and output.ndim == 2 and 0 <= output.min() <= output.max() <= 1
    ):
        return None
    if torch.allclose(output.sum(1), torch.ones(len(output)), atol=1e-4):
        return _undo_softmax
    with torch.enable_grad():
        last = model(images.requires_grad_()).grad_fn
    return _undo_sigmoid if last and last.name().startswith("Sigmoid") else None


def _undo_softmax(_: nn.Module, __: object, output: Tensor) -> Tensor:
    return output.clamp(min=1e-30).log()


def _undo_sigmoid(_: nn.Module, __: object, output: Tensor) -> Tensor:
    return output.clamp(min=1e-30).log() - (1 - output).clamp(min=1e-8).log()


def to_images(pixels: Pixels, device: torch.device) -> Tensor:
    """A batch of 8-bit images as the channels-last tensor that a classifier takes."""
    return scaled(torch.tensor(pixels, device=device))


def scaled(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float().div_(255)
