"""What a model SPEC stands for."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stream_tta.errors import UsageError, unknown_name
from stream_tta.images import Size
from stream_tta.models.architecture import Architecture
from stream_tta.models.cifar_resnet import CifarResNet
from stream_tta.models.factories import python_architecture
from stream_tta.models.hugging_face import hf_architecture
from stream_tta.models.manifest import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from stream_tta.models.robustbench import robustbench_architecture
from stream_tta.models.timm_models import NETWORK, rebuilt_timm_architecture, timm_architecture
from stream_tta.models.torchvision_models import torchvision_architecture
from stream_tta.sample import SAMPLE_BUNDLE

MAX_DEPTH = 1202
CIFAR_INPUTS = Preprocessing(size=32, mean=IMAGENET_MEAN, std=IMAGENET_STD)

_SOURCES = {
    "torchvision": torchvision_architecture,
    "robustbench": robustbench_architecture,
    "python": python_architecture,
}
_FORMS = (
    "cifar-resnet20",
    "hf:NAME",
    "timm:NAME",
    "onnx:FILE",
    "torchvision:NAME",
    "robustbench:DATASET/NAME",
    "python:MODULE:FACTORY",
)


def find_architecture(
    spec: str,
    config: Mapping[str, Any] | None = None,
    size: Size | None = None,
    weights: Path | None = None,
) -> Architecture:
    """`config` is what a bundle has kept. `size` and `weights` are those given to `prepare`."""
    if config and NETWORK in config:
        return rebuilt_timm_architecture(spec, config)
    if spec == "sample":
        own = SAMPLE_BUNDLE / "source.safetensors"
        return replace(find_architecture("cifar-resnet8"), checkpoint=lambda _: own)
    source, _, name = spec.partition(":")
    if source == "hf":
        return hf_architecture(name, config, None if weights else size)
    if source == "timm":
        return timm_architecture(name, weights and weights.expanduser(), size)
    if source == "onnx":
        from stream_tta.models.onnx_models import onnx_architecture

        if weights:
            raise UsageError(f"{spec} has its weights in it. Leave out --weights.")
        return onnx_architecture(name, config, size)
    if source in _SOURCES:
        return _SOURCES[source](name)
    match = re.fullmatch(r"cifar-resnet([0-9]{1,6})", spec)
    if match is None:
        raise unknown_name("model", spec, _FORMS)
    depth = int(match[1])
    if depth % 6 != 2 or not 8 <= depth <= MAX_DEPTH:
        raise UsageError(
            f"There is no {spec}: the depth must be 6n+2, from 8 to {MAX_DEPTH}, such as 20 or 56."
        )
    return Architecture(spec, partial(CifarResNet, depth), CIFAR_INPUTS)
