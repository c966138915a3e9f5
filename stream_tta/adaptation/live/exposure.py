"""Brightens underexposed frames. Light changes from frame to frame, faster than any statistics."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.methods.class_statistics import EPSILON, Expectation
from stream_tta.models.classifier import Classifier
from stream_tta.models.norms import Probe


@torch.no_grad()
def least_brightness(
    model: Classifier, expected: Mapping[str, Expectation], underexposed: float
) -> float:
    """Below which a frame is underexposed, from 0 to 1. No class of the source is that dark.

    Where the first norm layer's input is linear in the image, its mean tells the source's.
    """
    if not expected:
        return 0
    name, source = next(iter(expected.items()))
    probe, deviation = Probe(model, [name]), (source.variance + EPSILON).sqrt()
    flat = model.blank(1)
    black, grey, white = (
        (probe(flat + level)[1][name][0] - source.mean) / deviation for level in (0, 0.5, 1)
    )
    if (black + white - 2 * grey).norm() > 0.01 * (white - black).norm():
        return 0
    per_offset = (white - black) / (white - black).square().sum()
    overall = -black @ per_offset
    darkest = 0 if source.by_class is None else (source.by_class[0] @ per_offset).min()
    least = (underexposed * overall).minimum(overall + darkest)
    return float(least.nan_to_num(0).clamp(0, 0.5))


def brightened(pixels: Array, least: float, clipped: float) -> Array:
    """Scaled up towards a mean of `least`, as far as its highlights allow. Else the very same."""
    if not 0 < (mean := int(pixels.sum(dtype=np.int64)) / pixels.size) < 255 * least:
        return pixels
    rank = round((1 - clipped) * pixels.size) - 1
    gain = min(255 * least / mean, 255 / max(1, int(np.partition(pixels.ravel(), rank)[rank])))
    return np.asarray((pixels * np.float32(gain)).round().clip(max=255), np.uint8)


def all_brightened(images: Tensor, least: float, clipped: float) -> Tensor:
    """The same for a batch from 0 to 1, and with no branch, so that it can be exported."""
    values = (255 * images).round().flatten(1)
    above = values.shape[1] - round((1 - clipped) * values.shape[1])
    highlight = values.topk(above + 1).values[:, -1].clamp(min=1)
    gain = (255 * least / values.mean(1).clamp(min=1e-6)).minimum(255 / highlight).clamp(min=1)
    return (values * gain[:, None]).round().clamp(max=255).view_as(images) / 255
