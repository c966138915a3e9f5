"""Networks with seeded random weights, for measuring speed with no download."""

import timm
import torch
from torch import Tensor, nn
from torchvision import models

from stream_tta.data import open_clean_data
from stream_tta.images import fit
from stream_tta.models.classifier import to_images


def trivial() -> nn.Module:
    return _sized(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 10)), 32)


def one_layer() -> nn.Module:
    """As little as has statistics to track, at the size of ImageNet's models."""
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 4, 8, bias=False), nn.BatchNorm2d(8), nn.ReLU()
    return _sized(
        nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10)), 224
    )


def resnet50() -> nn.Module:
    """Its head is centred on the sample. If all frames got one class, updates would be small."""
    torch.manual_seed(0)
    network, sample = models.resnet50(), open_clean_data("sample")
    pixels = [fit(sample.read(index), 224) for index in range(0, len(sample), len(sample) // 8)]
    images = (to_images(pixels, torch.device("cpu")) - 0.5) / 0.25
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1
        network.fc.bias -= network(images).mean(0)
    return _sized(network, 224)


def small_vit() -> nn.Module:
    torch.manual_seed(0)
    shape = {"img_size": 32, "patch_size": 8, "embed_dim": 64, "depth": 4, "num_heads": 4}
    return _sized(timm.create_model("vit_tiny_patch16_224", num_classes=10, **shape), 32)


def wrn_28_10() -> nn.Module:
    """Zagoruyko and Komodakis, Wide Residual Networks, BMVC 2016."""
    torch.manual_seed(0)
    layers: list[nn.Module] = [nn.Conv2d(3, 16, 3, 1, 1, bias=False)]
    for inputs, width, stride in ((16, 160, 1), (160, 320, 2), (320, 640, 2)):
        layers += [_Wide(inputs, width, stride), *(_Wide(width, width, 1) for _ in range(3))]
    layers += [nn.BatchNorm2d(640), nn.ReLU(True), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return _sized(nn.Sequential(*layers, nn.Linear(640, 10)), 32)


class _Wide(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.entry = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(True))
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, width, 3, stride, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(True),
            nn.Conv2d(width, width, 3, 1, 1, bias=False),
        )
        self.shortcut = nn.Conv2d(inputs, width, 1, stride, bias=False) if inputs != width else None

    def forward(self, x: Tensor) -> Tensor:
        entered = self.entry(x)
        out: Tensor = self.branch(entered) + (self.shortcut(entered) if self.shortcut else x)
        return out


def _sized(network: nn.Module, size: int) -> nn.Module:
    vars(network)["preprocessing"] = {"size": size, "mean": (0.5,) * 3, "std": (0.25,) * 3}
    return network
