"""The model that `prepare` is given: its weights, its preprocessing and its classes."""

import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from stream_tta.data.image_sets import ImageSet
from stream_tta.errors import UsageError, brief
from stream_tta.models.architecture import Architecture, Published
from stream_tta.models.bundle import tensors_to_bytes
from stream_tta.models.checkpoints import count_classes, load_network, read_checkpoint
from stream_tta.models.classifier import Classifier
from stream_tta.models.devices import select_device
from stream_tta.models.frozen_norms import thaw
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.specs import find_architecture
from stream_tta.settings.preparation import PreparationSettings

log = logging.getLogger(__name__)


class SourceModel(NamedTuple):
    architecture: str
    model: Classifier
    preprocessing: Preprocessing
    classes: int
    names: Sequence[str] | None
    sha256: str


def open_source_model(settings: PreparationSettings, images: ImageSet | None) -> SourceModel:
    architecture = find_architecture(settings.model)
    device = select_device(settings.device)
    preprocessing = _preprocessing(architecture, settings, images)
    published, digest = _weights(architecture, settings)
    model, classes = _try_out(architecture.name, published, preprocessing)
    usual = architecture.classes if len(architecture.classes or ()) == classes else None
    names = settings.classes or published.classes or usual
    if names and len(names) != classes:
        raise UsageError(
            f"{architecture.name} has {classes} outputs, but {len(names)} class names. "
            "Give --classes one name for each, in order."
        )
    return SourceModel(architecture.name, model.to(device), preprocessing, classes, names, digest)


def _weights(architecture: Architecture, settings: PreparationSettings) -> tuple[Published, str]:
    """The network with its weights, and their hash."""
    path = settings.weights.expanduser() if settings.weights else None
    if path is None and architecture.checkpoint:
        path = architecture.checkpoint(settings.cache)
    if path is None:
        if architecture.published is None:
            raise UsageError(
                f"{settings.model} comes with no weights. Give its checkpoint to --weights."
            )
        published = architecture.published()
        weights = published.network.state_dict()
        names, digest = published.classes, hashlib.sha256(tensors_to_bytes(weights))
    else:
        weights = read_checkpoint(
            path, architecture, settings.weights_key, trust_pickle=settings.trust_pickle
        )
        own = architecture.published if architecture.fixed_classes else None
        with path.open("rb") as file:
            names, digest = own().classes if own else None, hashlib.file_digest(file, "sha256")
    # Built as a worker will build it, so that what would fail there fails here.
    network = load_network(architecture, count_classes(architecture, weights), weights)
    thaw(network)
    return Published(network, names), digest.hexdigest()


def _preprocessing(
    architecture: Architecture, settings: PreparationSettings, images: ImageSet | None
) -> Preprocessing:
    given = settings.model_dump(include={"mean", "std", "crop"}, exclude_none=True)
    if settings.input_size:
        given["size"] = settings.input_size
    if architecture.preprocessing:
        return architecture.preprocessing.model_copy(update=given)
    if "size" not in given:
        some = [images.read(i) for i in range(min(20, len(images)))] if images else []
        sides = {side for pixels in some for side in pixels.shape[:2]}
        if len(sides) != 1:
            raise UsageError(
                f"{architecture.name} does not say its input's size. Give --input-size."
            )
        given["size"] = sides.pop()
    if not given.keys() & {"mean", "std"}:
        log.warning("With no --mean and --std, the model is given RGB from 0 to 1.")
    return Preprocessing.model_validate(given)


def _try_out(spec: str, published: Published, inputs: Preprocessing) -> tuple[Classifier, int]:
    """The classifier, and how many classes it answers with."""
    try:
        model = Classifier(published.network, inputs)
        logits = model(torch.zeros(2, 3, inputs.size, inputs.size))
    except Exception as error:  # the user's code can raise anything
        raise UsageError(
            f"{spec} fails on RGB images of {inputs.size} pixels ({brief(error)}). "
            "Check --input-size."
        ) from error
    if not (isinstance(logits, Tensor) and logits.ndim == 2 and logits.shape[1] > 1):
        raise UsageError(
            f"{spec} is no classifier. It must return a logit for each of its classes."
        )
    return model, logits.shape[1]
