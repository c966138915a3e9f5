"""What each class does to the norm layers' inputs, so that it can be told from a sensor's part."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stream_tta.methods.scenes import describe_scenes
from stream_tta.models.alignment import mean_and_variance
from stream_tta.models.bundle import TRACKING
from stream_tta.models.classifier import Classifier
from stream_tta.models.norms import has_statistics, norm_layers

EPSILON = 1e-5
_SCENE_CLASSES = 300
LEAST_VARIANCE = 0.003
"""Between scenes, in units of a channel's own. Without it, a dead channel would decide."""
USUAL_VARIANCE = 0.06
"""Between scenes of one class, for a bundle that has not measured it."""

Values = TypeVar("Values", Tensor, NDArray[Any])


class Expectation(NamedTuple):
    """One layer's input on clean images."""

    mean: Tensor
    variance: Tensor
    by_class: Tensor | None
    """Each class's mean and mean square, once normalised by those: (2, classes, channels)."""
    scenes: Tensor
    """How it varies between images, as `describe_scenes` gives it."""
    correlations: tuple[Tensor, ...] = ()
    """Of a layer that is mixed: its channels', and their mean variance between images."""


def of_sensor(moments: Values, classes: Values, by_class: Values | None) -> tuple[Values, Values]:
    """The mean and variance that all classes would have, from the moments of these.

    `classes` is the share of each. A sensor that scales its images scales the classes'
    differences too, so the classes' part of the mean is in units of the sensor's deviation.
    """
    library, mean = _library_of(moments), moments[0]
    variance = library.clip(moments[1] - mean**2, 0, None)
    if by_class is None:
        return mean, variance
    offset, square = library.einsum("c,mcn->mn", classes, by_class)
    variance = variance / library.clip(square - offset**2, 0.01, None)
    return mean - offset * variance**0.5, variance


def divergence(mean: Values, variance: Values, other_mean: Values, other_variance: Values) -> Any:
    """How far apart two sets of statistics are: for small gaps, the mean KL divergence."""
    a, b = variance + EPSILON, other_variance + EPSILON
    return ((mean - other_mean) ** 2 / (a + b) + _library_of(a).log(a / b) ** 2 / 4).mean()


def gap_of(mean: Values, variance: Values, other_mean: Values, other_variance: Values) -> Any:
    """From the other statistics, in their deviations: the mean's, and the deviation's logarithm."""
    library, other = _library_of(mean), other_variance + EPSILON
    stretch = library.log((variance + EPSILON) / other) / 2
    return library.stack([(mean - other_mean) / other**0.5, stretch])


def _library_of(values: object) -> ModuleType:
    return torch if isinstance(values, Tensor) else np


def scenes_of(moments: Tensor) -> Tensor:
    """How a layer's input varies between single images, from theirs: (2, images, channels)."""
    examples = _normalised(moments, *mean_and_variance(moments.mean(1)))
    # A few images leave most of the variety unseen.
    return describe_scenes(examples, LEAST_VARIANCE + USUAL_VARIANCE / moments.shape[1])


def expectations(model: Classifier, prepared: Mapping[str, Tensor]) -> dict[str, Expectation]:
    """For each norm layer of which anything is known, shallow to deep."""
    found = {}
    for name in norm_layers(model):
        layer, table = model.network.get_submodule(name), prepared.get(f"classes.{name}")
        if has_statistics(layer):
            mean, variance = layer.get_buffer("running_mean"), layer.get_buffer("running_var")
        elif table is not None:
            mean, variance = mean_and_variance(table.mean(1).to(model.mean))
        else:
            continue
        if table is not None:
            table = _normalised(table.to(model.mean), mean, variance)
        if (scenes := prepared.get(f"{TRACKING}.scenes.{name}")) is None:
            # Classes are the only scenes that an earlier bundle knows of, if it knows any.
            known = mean.new_ones(2, 1, len(mean)) if table is None else table[:, :_SCENE_CLASSES]
            scenes = describe_scenes(known, USUAL_VARIANCE)
        keys = (f"{TRACKING}.{kind}.{name}" for kind in ("correlations", "correlations_variance"))
        correlations = tuple(prepared[key].to(model.mean) for key in keys if key in prepared)
        found[name] = Expectation(mean, variance, table, scenes.to(model.mean), correlations)
    return found


def _normalised(moments: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    first, second = moments
    offset = (first - mean) / (variance + EPSILON).sqrt()
    square = (second - 2 * first * mean + mean.square() + EPSILON) / (variance + EPSILON)
    return torch.stack([offset, square])
