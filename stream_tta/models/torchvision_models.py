"""torchvision's models, with the preprocessing and classes that it publishes."""

from typing import Any

from torch import nn

from stream_tta.errors import UsageError
from stream_tta.models.architecture import Architecture, Published, download, unknown_model
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.outputs import refuse_detector

_AS_PUBLISHED: dict[str, dict[str, Any]] = {
    "googlenet": {"transform_input": True, "init_weights": False, "aux_logits": False},
    "inception_v3": {"transform_input": True, "init_weights": False},
}
"""What torchvision sets only when it loads the weights itself."""


def torchvision_architecture(name: str) -> Architecture:
    """NAME is a model, or MODEL.WEIGHTS for other weights than its default ones."""
    from torchvision import models

    spec = f"torchvision:{name}"
    model, _, tag = name.partition(".")
    if model in (*models.list_models(models.detection), *models.list_models(models.segmentation)):
        raise refuse_detector(spec)
    if model not in (known := models.list_models(models)):
        raise unknown_model("torchvision", model, known)
    choices = models.get_model_weights(model).__members__
    if (weights := choices.get(tag.upper() or "DEFAULT")) is None:
        raise UsageError(f"{model} has no weights {tag!r}. Choose from: {', '.join(choices)}.")
    steps = weights.transforms()
    preprocessing = Preprocessing(
        size=steps.crop_size[0],
        crop=min(1, steps.crop_size[0] / steps.resize_size[0]),
        mean=tuple(steps.mean),
        std=tuple(steps.std),
        interpolation=steps.interpolation.value,
    )

    def build(classes: int) -> nn.Module:
        network: nn.Module = models.get_model(
            model, num_classes=classes, **_AS_PUBLISHED.get(model, {})
        )
        return network

    def published() -> Published:
        network = download(spec, lambda: models.get_model(model, weights=weights))
        return Published(network, weights.meta["categories"])

    return Architecture(spec, build, preprocessing, published)


def torchvision_classes(name: str) -> list[str]:
    """Of MODEL.WEIGHTS."""
    from torchvision import models

    model, _, tag = name.partition(".")
    return list(models.get_model_weights(model)[tag].meta["categories"])
