"""Finds out that a user's weights were trained at another size than their architecture's."""

import logging
import math

import numpy as np
import torch
from torch import Tensor

from stream_tta.data.image_sets import ImageSet
from stream_tta.images import Size
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.manifest import Preprocessing
from stream_tta.preparation.rates import clearly_worse

log = logging.getLogger(__name__)

_IMAGES, _BATCH = 200, 20
_MOST_PIXELS = 4
"""Times the architecture's. Larger images are a camera's, and were scaled down for training."""


def common_size(images: ImageSet | None) -> Size | None:
    """That of the first images, if they have one."""
    some = [images.read(index) for index in range(min(20, len(images)))] if images else []
    if len(shapes := {pixels.shape[:2] for pixels in some}) != 1:
        return None
    height, width = shapes.pop()
    return width if width == height else (width, height)


@torch.no_grad()
def better_inputs(
    model: Classifier, usual: Preprocessing, images: ImageSet, labels: Tensor
) -> Preprocessing:
    """At the images' own size, if the model is clearly more accurate there."""
    own = usual.model_copy(update={"size": common_size(images) or usual.size, "crop": 1.0})
    if own.shape == usual.shape or math.prod(own.shape) > _MOST_PIXELS * math.prod(usual.shape):
        return usual
    chosen = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))[:_IMAGES]

    def wrong(inputs: Preprocessing) -> Tensor:
        batches = ([inputs.fit(images.read(i)) for i in b.tolist()] for b in chosen.split(_BATCH))
        answers = [model(to_images(np.stack(one), model.device)).argmax(1) for one in batches]
        return torch.cat(answers).cpu() != labels[chosen]

    try:
        at_own = wrong(own)
    except Exception:  # a network for one size can raise anything at another
        return usual
    if not clearly_worse(at_usual := wrong(usual), at_own):
        return usual
    log.warning(
        "These weights get %.0f%% right at the source images' size, and %.0f%% at the "
        "architecture's. So the images' size is taken. To choose yourself, give --input-size.",
        *(100 - 100 * one.double().mean() for one in (at_own, at_usual)),
    )
    return own
