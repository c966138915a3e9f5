"""How a norm layer's input varies from scene to scene, so that a fault can be told from that."""

import torch
from torch import Tensor

AXES = 4
"""The directions of most variation that are kept."""


def describe_scenes(examples: Tensor, unexplained: float) -> Tensor:
    """A row of deviations and then one for each axis, as (rows, 2, channels).

    `examples` are the mean and mean square of the normalised input, (2, examples, channels), for
    single images or whole classes. The result is of their means and of their deviations'
    logarithms. `unexplained` is the variance that they leave out. An axis is in units of the
    deviations, and its squared length is its share of the variance.
    """
    # In float64, so that the result does not depend on the number of threads.
    means, squares = examples.cpu().double()
    gaps = torch.cat([means, squares.clamp(min=1e-6).log() / 2], 1)
    gaps -= gaps.mean(0)
    deviations = (gaps.square().mean(0) + unexplained).sqrt()
    scaled = gaps / deviations / gaps.numel() ** 0.5
    axes = torch.linalg.eigh(scaled @ scaled.T).eigenvectors[:, -AXES:].T @ scaled
    return torch.cat([deviations[None], axes]).view(-1, *examples[:, 0].shape).to(examples)


def beyond_scenes(gap: Tensor, scenes: Tensor, half_way: Tensor, resistance: float) -> Tensor:
    """The part of a gap, (2, channels), that is likelier to be a fault than a change of scene.

    It is the mean of a Gaussian posterior, in which faults are as large as the gap and have no
    preferred direction, while scenes vary most along the axes. Classes differ along those too, so
    a wrong idea of the classes in view hardly moves a layer, and cannot confirm itself.
    """
    scaled, axes = (gap / scenes[0]).flatten(), scenes[1:].flatten(1)
    distance = scaled.square().mean()
    held = resistance / (distance + half_way + resistance * axes.square().sum(1))
    kept = scaled - (held * (axes @ scaled)) @ axes
    return kept.view_as(gap) * scenes[0] * (distance / (distance + half_way))
