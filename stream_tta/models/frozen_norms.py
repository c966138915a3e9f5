"""BatchNorm layers that were frozen for fine-tuning, as ordinary ones that can adapt."""

from collections.abc import Callable

import torch
from torch import nn

_BUFFERS = {"weight", "bias", "running_mean", "running_var"}


def frozen_layers(network: nn.Module) -> dict[str, nn.Module]:
    """torchvision's FrozenBatchNorm2d, and its copies in timm, transformers and Detectron2."""
    return {
        name: layer
        for name, layer in network.named_modules()
        if {buffer for buffer, _ in layer.named_buffers()} == _BUFFERS
        and not any(True for _ in (*layer.parameters(), *layer.children()))
    }


def thaw(network: nn.Module, wanted: Callable[[str], bool] = lambda _: True) -> None:
    """Replace those of the wanted names that do no more than a BatchNorm2d would."""
    for name, layer in frozen_layers(network).items():
        if wanted(name):
            channels = len(layer.get_buffer("weight"))
            plain = nn.BatchNorm2d(channels, getattr(layer, "eps", 1e-5)).eval()
            plain.load_state_dict(dict(layer.named_buffers()))
            probe = torch.linspace(-3, 3, 4 * channels).view(1, 2, 2, channels).movedim(3, 1)
            if torch.allclose(plain(probe), layer(probe), 1e-3, 1e-3):
                network.set_submodule(name, plain)
