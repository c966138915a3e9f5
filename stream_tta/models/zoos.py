"""The models of timm and torchvision, with the preprocessing and classes that they publish."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any

from torch import nn

from stream_tta.errors import UsageError, brief
from stream_tta.models.architecture import Architecture, Published
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.outputs import refuse_detector

_AS_PUBLISHED: dict[str, dict[str, Any]] = {
    "googlenet": {"transform_input": True, "init_weights": False, "aux_logits": False},
    "inception_v3": {"transform_input": True, "init_weights": False},
}
"""What torchvision sets only when it loads the weights itself."""


def timm_architecture(name: str) -> Architecture:
    import timm
    from timm.data.config import resolve_data_config
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    spec = f"timm:{name}"
    known = [*timm.list_models(), *timm.list_models(pretrained=True)]
    if name not in known:
        raise _unknown("timm", name, known)
    found = timm.get_pretrained_cfg(name)
    config = found.to_dict() if found else {}
    data = resolve_data_config(pretrained_cfg=config or {"architecture": name})
    channels, height, width = data["input_size"]
    if channels not in (1, 3):
        raise UsageError(f"{spec} takes {channels} channels. Choose a model for RGB or grey.")
    preprocessing = Preprocessing(
        size=height if height == width else (width, height),
        crop=min(1, data["crop_pct"]),
        mean=(*data["mean"] * 3,)[:3],
        std=(*data["std"] * 3,)[:3],
        interpolation=data["interpolation"],
        squash=data["crop_mode"] == "squash",
    )

    def published() -> Published:
        network = _download(spec, lambda: timm.create_model(name, pretrained=True))
        subset = infer_imagenet_subset(config)
        return Published(
            network, list(ImageNetInfo(subset).label_descriptions()) if subset else None
        )

    def build(classes: int) -> nn.Module:
        network: nn.Module = timm.create_model(name, num_classes=classes)
        return network

    return Architecture(spec, build, preprocessing, published, backbone=True)


def torchvision_architecture(name: str) -> Architecture:
    """NAME is a model, or MODEL.WEIGHTS for other weights than its default ones."""
    from torchvision import models

    spec = f"torchvision:{name}"
    model, _, tag = name.partition(".")
    if model in (*models.list_models(models.detection), *models.list_models(models.segmentation)):
        raise refuse_detector(spec)
    if model not in (known := models.list_models(models)):
        raise _unknown("torchvision", model, known)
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
        network = _download(spec, lambda: models.get_model(model, weights=weights))
        return Published(network, weights.meta["categories"])

    return Architecture(spec, build, preprocessing, published)


def torchvision_classes(name: str) -> list[str]:
    """Of MODEL.WEIGHTS."""
    from torchvision import models

    model, _, tag = name.partition(".")
    return list(models.get_model_weights(model)[tag].meta["categories"])


def _download(spec: str, fetch: Callable[[], nn.Module]) -> nn.Module:
    try:
        return fetch()
    except Exception as error:  # the hubs' clients raise many types
        raise UsageError(
            f"Cannot get the weights of {spec}: {brief(error)}. "
            "Check the connection, or give a checkpoint to --weights."
        ) from error


def _unknown(zoo: str, name: str, known: Sequence[str]) -> UsageError:
    """A zoo has too many names to list."""
    nearest = ", ".join(f"{zoo}:{match}" for match in get_close_matches(name.lower(), known))
    fix = f"The nearest: {nearest}." if nearest else f"{zoo}'s list_models() gives the names."
    return UsageError(f"{zoo} has no model {name!r}. {fix}")
