"""The sample's network, as people often have theirs."""

import torch
from safetensors.torch import load_file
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
