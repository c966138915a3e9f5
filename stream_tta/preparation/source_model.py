"""The model that `prepare` is given: its weights, its preprocessing and its classes."""

import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from stream_tta.data.image_sets import ImageSet
from stream_tta.errors import UsageError, brief
from stream_tta.models.architecture import Architecture, Published
from stream_tta.models.bundle import tensors_to_bytes
from stream_tta.models.checkpoints import count_classes, load_network, read_checkpoint
from stream_tta.models.classifier import Classifier
from stream_tta.models.devices import select_device
from stream_tta.models.frozen_norms import thaw
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.outputs import Headed, features_in, finds_objects, refuse_detector, scores_in
from stream_tta.models.structure import ends_in_head, segments
from stream_tta.preparation.input_size import better_inputs, common_size
from stream_tta.settings.preparation import PreparationSettings

log = logging.getLogger(__name__)


class SourceModel(NamedTuple):
    architecture: Architecture
    model: Classifier
    """A backbone has a head, which is yet to be fitted."""
    preprocessing: Preprocessing
    classes: Sequence[str]
    sha256: str


def open_source_model(
    architecture: Architecture, settings: PreparationSettings, images: ImageSet | None
) -> SourceModel:
    device = select_device(settings.device)
    if architecture.needs_source and images is None:
        raise UsageError(
            f"{architecture.name} has lost its BatchNorm in the export, and needs images to get it "
            "back. Give --source a few hundred clean ones. They need no labels."
        )
    preprocessing = _preprocessing(architecture, settings, images)
    published, digest = _weights(architecture, settings)
    network, own = published.network, published.classes
    model, preprocessing, output = _try_out(architecture.name, network, preprocessing)
    _check_repeatable(architecture.name, model)
    width = None if (scores := scores_in(output)) is None else scores.shape[1]
    names = (
        settings.classes
        or own
        or (architecture.classes if len(architecture.classes or ()) == width else None)
    )
    if architecture.fixed_classes:
        headless = width is None or _gives_features(model, width, names, images)
    else:
        headless = architecture.backbone and not count_classes(architecture, network.state_dict())
    if headless:
        names, features = _classes_for_head(architecture.name, names, images), features_in(output)
        assert features is not None
        message = "%s is taken for a backbone, and gets a linear head for %d classes."
        log.warning(message, architecture.name, len(names))
        model = Classifier(Headed(network, features.shape[1], len(names)), preprocessing)
    elif names and len(names) != width:
        raise UsageError(
            f"{architecture.name} has {width} outputs, but {len(names)} class names. "
            "Give --classes one name for each, in order."
        )
    classes = names or _class_names(width or 0, images)
    model, guessed = model.to(device), architecture.preprocessing and not settings.input_size
    if settings.weights and guessed and images and images.labelled and not headless:
        labels = torch.tensor(images.labels.for_classes(classes))
        preprocessing = better_inputs(model, preprocessing, images, labels)
        model.resize(preprocessing)
    return SourceModel(architecture, model, preprocessing, classes, digest)


def _check_repeatable(spec: str, model: Classifier) -> None:
    images = torch.linspace(0, 1, (blank := model.blank(2)).numel()).view_as(blank)
    first, second = (features_in(model(images)) for _ in range(2))
    if first is not None and second is not None and not first.allclose(second, 1e-3, 1e-3):
        log.warning(
            "%s draws at random even when it is not training, so no run or replay will repeat. "
            "Turn its masking or dropout off.",
            spec,
        )


def _gives_features(
    model: Classifier, width: int, names: Sequence[str] | None, images: ImageSet | None
) -> bool:
    """Whether it has more outputs than there are classes, and no head has made them."""
    classes = len(names) if names else _count_classes(images) if images and images.labelled else 0
    return width > (classes or width) and not ends_in_head(model, width)


def _count_classes(images: ImageSet) -> int:
    return len(images.labels.names or ()) or int(images.labels.values.max()) + 1


def _classes_for_head(
    spec: str, names: Sequence[str] | None, images: ImageSet | None
) -> Sequence[str]:
    if not (images and images.labelled and len(set(images.labels.values)) > 1):
        raise UsageError(
            f"{spec} is no classifier, but a backbone: it gives features. To fit a head on it, "
            "give --source labelled images of at least two classes."
        )
    return names or _class_names(_count_classes(images), images)


def _class_names(classes: int, images: ImageSet | None) -> Sequence[str]:
    """For a model that has none: the source data's, or else numbers."""
    if images and (names := images.labels.names):
        if len(names) == classes:
            return names
        log.warning(
            "%s names %d classes and the model has %d, so the bundle's classes go by number.",
            *(images.labels.origin, len(names), classes),
        )
    return [str(number) for number in range(classes)]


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


def stated_normalisation(
    architecture: Architecture, settings: PreparationSettings
) -> Preprocessing:
    """Before any image is known. The size is 1 if nothing says it."""
    given = settings.model_dump(include={"mean", "std", "crop"}, exclude_none=True)
    given |= {"size": size} if (size := settings.input_size or architecture.size) else {}
    if settings.fit:
        whole = {} if settings.fit == "crop" else {"crop": 1.0}
        given = whole | given | {"squash": settings.fit == "squash", "pad": settings.fit == "pad"}
    return (architecture.preprocessing or Preprocessing(size=1)).model_copy(update=given)


def _preprocessing(
    architecture: Architecture, settings: PreparationSettings, images: ImageSet | None
) -> Preprocessing:
    stated = stated_normalisation(architecture, settings)
    if architecture.preprocessing:
        return stated
    if not (settings.input_size or architecture.size):
        if not (size := common_size(images)):
            raise UsageError(
                f"{architecture.name} does not say its input's size. Give --input-size."
            )
        stated = stated.model_copy(update={"size": size})
    if max(settings.mean or [0]) > 1:
        log.warning("--mean is above 1, though pixels run from 0 to 1. Divide it and --std by 255.")
    if not (settings.mean or settings.std):
        log.warning("With no --mean and --std, the model is given RGB from 0 to 1.")
    return stated


def _try_out(
    spec: str, network: nn.Module, inputs: Preprocessing
) -> tuple[Classifier, Preprocessing, object]:
    """The classifier, its preprocessing, and its answer to two images. It may want them grey."""
    failures = []
    for tried in (inputs, inputs.model_copy(update={"colours": "grey"})):
        try:
            model = Classifier(network, tried)
            output = model(model.blank(2))
        except Exception as error:  # the user's code can raise anything
            failures.append(error)
            continue
        if finds_objects(output) or segments(model, output):
            raise refuse_detector(spec)
        rows = scores if (scores := scores_in(output)) is not None else features_in(output)
        if rows is not None and len(rows) == 2:
            return model, tried, output
    if len(failures) < 2:
        raise UsageError(
            f"{spec} is no classifier. It must return a logit for each of its classes."
        )
    height, width = inputs.shape
    raise UsageError(
        f"{spec} fails on images of {width}x{height} pixels, in RGB ({brief(failures[0])}) and in "
        "grey. Check --input-size, and that it runs in float32, as its weights now are."
    ) from failures[0]
