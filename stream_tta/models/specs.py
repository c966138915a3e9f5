"""What a model SPEC stands for."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from stream_tta.errors import UsageError, unknown_name
from stream_tta.models.cifar_resnet import CifarResNet
from stream_tta.models.manifest import Preprocessing

MAX_DEPTH = 1202


@dataclass(frozen=True)
class Architecture:
    name: str
    build: Callable[[int], nn.Module]
    """Makes an untrained network for so many classes."""
    preprocessing: Preprocessing
    """What its published checkpoints expect."""


def find_architecture(spec: str) -> Architecture:
    match = re.fullmatch(r"cifar-resnet([0-9]{1,6})", spec)
    if match is None:
        raise unknown_name("model", spec, (f"cifar-resnet{n}" for n in (8, 20, 32, 44, 56, 110)))
    depth = int(match[1])
    if depth % 6 != 2 or not 8 <= depth <= MAX_DEPTH:
        raise UsageError(
            f"There is no {spec}: the depth must be 6n+2, from 8 to {MAX_DEPTH}, such as 20 or 56."
        )
    preprocessing = Preprocessing(size=32, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    return Architecture(spec, partial(CifarResNet, depth), preprocessing)
