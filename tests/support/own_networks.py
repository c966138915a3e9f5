"""The sample's network, as people often have theirs."""

import torch
from safetensors.torch import load_file
from torch.nn.utils import fuse_conv_bn_eval
from torchvision.ops import FrozenBatchNorm2d

from stream_tta.models.cifar_resnet import CifarResNet
from stream_tta.models.specs import CIFAR_INPUTS
from stream_tta.sample import SAMPLE_BUNDLE


def plain(ending=lambda logits: logits):
    class Network(CifarResNet):
        def forward(self, x):
            return ending(super().forward(x))

    network = Network(8, 10)
    network.load_state_dict(load_file(SAMPLE_BUNDLE / "source.safetensors"))
    network.preprocessing = CIFAR_INPUTS.model_dump()
    return network


def softmax():
    return plain(lambda logits: logits.softmax(1))


def sigmoid():
    return plain(torch.sigmoid)


def frozen():
    network = plain()
    for name, layer in list(network.named_modules()):
        if isinstance(layer, torch.nn.BatchNorm2d):
            network.set_submodule(name, fixed := FrozenBatchNorm2d(layer.num_features))
            fixed.load_state_dict(layer.state_dict())
    return network


class Wrapped(torch.nn.Module):
    """The sample's network, with other things before and after it."""

    def __init__(self, ending=lambda logits: logits, beginning=lambda images: images):
        super().__init__()
        self.inner, self.ending, self.beginning = plain(), ending, beginning

    def forward(self, images):
        return self.ending(self.inner(self.beginning(images)))


def headless():
    network = plain()
    network.linear = torch.nn.Identity()
    return network


def grey_strip():
    """For grey images that are 48 wide and 32 high."""
    layers = [torch.nn.Conv2d(1, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.ReLU()]
    layers += [torch.nn.Flatten(), torch.nn.Linear(4 * 30 * 46, 16), torch.nn.Linear(16, 10)]
    return torch.nn.Sequential(*layers)


def transformer(depth=3):
    from timm.models import VisionTransformer

    with torch.random.fork_rng():
        torch.manual_seed(0)
        return VisionTransformer(32, 8, num_classes=10, embed_dim=16, depth=depth, num_heads=2)


def normless():
    """The sample's network without BatchNorm: its statistics are folded in, and so as accurate."""
    network = plain().eval()
    for owner in list(network.modules()):
        for number in "12":
            if norm := getattr(owner, f"bn{number}", None):
                fused = fuse_conv_bn_eval(getattr(owner, f"conv{number}"), norm)
                setattr(owner, f"conv{number}", fused)
                setattr(owner, f"bn{number}", torch.nn.Identity())
    return network


def bare():
    """Without BatchNorm too, and with the same bits on any processor."""
    network = plain().eval()
    for owner in list(network.modules()):
        for name in {"bn1", "bn2"} & dict(owner.named_children()).keys():
            setattr(owner, name, torch.nn.Identity())
    return network


def grey_group_norm():
    """A backbone for grey images of any size."""
    nn = torch.nn
    stages = [[nn.Conv2d(c, 4, 3, 2), nn.GroupNorm(2, 4), nn.ReLU()] for c in (1, 4)]
    return nn.Sequential(*stages[0], *stages[1])


def mobile():
    """Its BatchNorm layers are timm's, which hold their activations."""
    from timm import create_model

    return create_model("test_efficientnet", num_classes=10)
