"""One pass over the source images, for all that live mode must know of the norm layers' inputs."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from stream_tta.adaptation.live.policy import POLICY
from stream_tta.methods.class_statistics import scenes_of
from stream_tta.methods.source_data import SourceData
from stream_tta.models.alignment import Alignment, alignments
from stream_tta.models.bundle import TRACKING
from stream_tta.models.classifier import Classifier
from stream_tta.models.norms import Probe, norm_layers, watching
from stream_tta.progress import OnProgress

IMAGES_PER_CLASS = 500
"""Of labelled images. Of the others, all are looked at."""
SCENE_IMAGES = 300
DOUBT = 2
"""A class's moments are pulled to those of all classes as if by so many images."""
_LEAST_VARIANCE = 1e-4
"""Of a correlation between single images."""


@torch.no_grad()
def survey(
    model: Classifier,
    source: SourceData,
    classes: int,
    seed: int,
    progress: OnProgress,
    labelled: bool,
) -> dict[str, Tensor]:
    """The images' `labels`, which may be the model's own answers, and what a bundle keeps.

    That is each layer's moments by class, (2, classes, channels), how they vary between images,
    and the correlations of those that are mixed.
    """
    probe, labels = Probe(model, norm_layers(model), by_row=True), source.labels.clone()
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))
    counted = torch.full_like(labels, not labelled, dtype=torch.bool)
    for label in labels.unique() if labelled else ():
        counted[(labels == label).nonzero()[:IMAGES_PER_CLASS, 0]] = True
    rest = order[SCENE_IMAGES:]
    # In groups as large as a sensor's, so that the correlations of both have the same bias.
    batches = torch.cat([order[:SCENE_IMAGES], rest[counted[rest]]]).split(POLICY.group_frames)
    sums: dict[str, Tensor] = {}
    single, correlations = defaultdict[str, list[Tensor]](list), _Correlations()
    mixed = [name for name, layer in alignments(model.network).items() if layer.mixing]
    with watching(probe.twin.network, mixed, correlations.add):
        for done, batch in enumerate(batches):
            logits, found = probe(source.load(batch.tolist()))
            if not labelled:
                labels[batch] = logits.argmax(1).cpu()
            for name, rows in found.items():
                moments, kept = rows.cpu().transpose(0, 1), counted[batch]
                own = sums.setdefault(name, torch.zeros(2, classes, moments.shape[2]))
                own.index_add_(1, labels[batch][kept], moments[:, kept])
                single[name] += [moments] * (done * POLICY.group_frames < SCENE_IMAGES)
            progress("Measuring the source images", done + 1, len(batches))
    counts, result = labels[counted].bincount(minlength=classes)[:, None], {"labels": labels}
    for name, total in sums.items():
        overall = total.sum(1, keepdim=True) / counts.sum()
        result[f"classes.{name}"] = (total + DOUBT * overall) / (counts + DOUBT)
        result[f"{TRACKING}.scenes.{name}"] = scenes_of(torch.cat(single[name], 1))
    return result | correlations.tensors()


class _Correlations:
    def __init__(self) -> None:
        self._sums: dict[str, Tensor] = {}
        self._groups = defaultdict[str, int](int)

    def add(self, name: str, layer: nn.Module, x: Tensor) -> None:
        assert isinstance(layer, Alignment)
        if layer.rows_of(x) == POLICY.group_frames:
            own = layer.correlations(x).cpu().double()
            self._sums[name] = self._sums.get(name, 0) + torch.stack([own, own.square()])
            self._groups[name] += 1

    def tensors(self) -> dict[str, Tensor]:
        found = {}
        for name, groups in self._groups.items():
            mean, square = self._sums[name] / groups
            variance = (square - mean.square()).mean() * POLICY.group_frames * groups / (groups - 1)
            found[f"{TRACKING}.correlations.{name}"] = mean.float()
            found[f"{TRACKING}.correlations_variance.{name}"] = (variance + _LEAST_VARIANCE).float()
        return found
