"""A user's images, as the stages of a preparation take them."""

import numpy as np
import torch
from torch import Tensor

from stream_tta.data.image_sets import ImageSet
from stream_tta.methods.source_data import SourceData
from stream_tta.models.bundle import Bundle
from stream_tta.models.classifier import to_images
from stream_tta.settings.preparation import PreparationSettings


def draw_images(
    images: ImageSet, bundle: Bundle, settings: PreparationSettings, most: int | None
) -> SourceData:
    """So many at random. Without labels, all are of class 0."""
    manifest, device = bundle.manifest, bundle.model.device
    order = np.random.default_rng(settings.seed).permutation(len(images))
    chosen = np.sort(order[:most])

    def load(indices: list[int]) -> Tensor:
        fitted = [manifest.preprocessing.fit(images.read(i)) for i in chosen[indices].tolist()]
        return to_images(np.stack(fitted), device)

    labels = images.labels.for_classes(manifest.classes) if images.labelled else 0 * order
    batch_size = settings.batch_size or manifest.source_batch_size
    return SourceData(load, torch.tensor(labels[chosen]), batch_size)
