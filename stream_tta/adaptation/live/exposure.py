"""Brightens underexposed frames. Light changes from frame to frame, faster than any statistics."""

from collections.abc import Mapping

import torch
from torch import Tensor

from stream_tta.methods.class_statistics import EPSILON, Expectation
from stream_tta.models.classifier import Classifier
from stream_tta.models.norms import Probe

UNDEREXPOSED = 0.7
"""Of the source's mean brightness."""
CLIPPED = 0.02
"""The share of a frame's values that brightening may push past white."""


@torch.no_grad()
def least_brightness(model: Classifier, expected: Mapping[str, Expectation]) -> float:
    """Below which a frame is underexposed, from 0 to 1. No class of the source is that dark.

    The first norm layer's input is linear in the image, so its mean tells the source's brightness.
    """
    if not expected:
        return 0
    name, source = next(iter(expected.items()))
    probe, deviation = Probe(model, [name]), (source.variance + EPSILON).sqrt()
    flat = model.mean.new_zeros(1, 3, model.size, model.size)
    black, white = ((probe(flat + grey)[1][name][0] - source.mean) / deviation for grey in (0, 1))
    per_offset = (white - black) / (white - black).square().sum()
    overall = -black @ per_offset
    darkest = 0 if source.by_class is None else (source.by_class[0] @ per_offset).min()
    least = (UNDEREXPOSED * overall).minimum(overall + darkest)
    return least.nan_to_num(0).clamp(0, 0.5).item()


def brightened(pixels: Tensor, least: float) -> Tensor:
    """Scaled up towards a mean of `least`, as far as its highlights allow. Else the very same."""
    values = pixels.flatten().float()
    if not 0 < (mean := values.mean().item()) < 255 * least:
        return pixels
    highlight = values.kthvalue(round((1 - CLIPPED) * len(values))).values.item()
    gain = min(255 * least / mean, 255 / max(1, highlight))
    return (pixels * gain).round().clamp(max=255).to(torch.uint8)
