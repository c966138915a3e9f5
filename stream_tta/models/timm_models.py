"""timm's models: by name, or as it saves them to a folder or to the hub."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from stream_tta.errors import UsageError, brief
from stream_tta.images import Size, width_and_height
from stream_tta.models.architecture import Architecture, Published, download, unknown_model
from stream_tta.models.manifest import Preprocessing

NETWORK = "timm"
"""The key of a saved model's architecture, in the `config` of its bundle."""
_FILES = ("model.safetensors", "pytorch_model.bin")
_NOT_ITS_SHAPE = ("pretrained", "checkpoint", "cache_dir", "num_classes", "model_name")
"""Arguments that begin so could have timm open a file or an address."""


def timm_architecture(
    name: str, weights: Path | None = None, size: Size | None = None
) -> Architecture:
    """A config.json beside the `weights` says more of them than the name does."""
    import timm

    spec = f"timm:{name}"
    known = [*timm.list_models(), *timm.list_models(pretrained=True)]
    if name not in known:
        if Path(name).expanduser().is_dir():
            return saved_timm_architecture(spec, str(Path(name).expanduser()), size)
        raise unknown_model("timm", name, known)
    if weights and _architecture_in(weights.parent) == name.partition(".")[0]:
        return saved_timm_architecture(spec, str(weights.parent), size)
    found = timm.get_pretrained_cfg(name)
    config = found.to_dict() if found else {}
    sized = _sized(name, size)

    def published() -> Published:
        network = download(spec, lambda: timm.create_model(name, pretrained=True, **sized))
        return Published(network, _imagenet_classes(config))

    preprocessing = _preprocessing(spec, config or {"architecture": name})
    kept = {NETWORK: name.partition(".")[0], "arguments": sized} if sized else None
    build = _builder(name, sized)
    return Architecture(spec, build, preprocessing, published, backbone=True, config=kept)


def _sized(name: str, size: Size | None) -> dict[str, Any]:
    """The argument for a network that is built for one size, as a ViT is, if not its usual one."""
    import timm

    usual = timm.get_pretrained_cfg(name)
    shape = size and width_and_height(size)[::-1]
    other = usual and usual.fixed_input_size and shape and shape != tuple(usual.input_size[1:])
    return {"img_size": list(shape)} if other and shape else {}


def _imagenet_classes(config: Mapping[str, Any]) -> list[str] | None:
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset(config)
    return list(ImageNetInfo(subset).label_descriptions()) if subset else None


def _architecture_in(folder: Path) -> object:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads((folder / "config.json").read_bytes())["architecture"]
    return None


def saved_timm_architecture(spec: str, place: str, size: Size | None = None) -> Architecture:
    """`place` is a folder, or a name on the hub."""
    import timm
    from timm.models import _hub

    local = Path(place).is_dir()
    read = _hub.load_model_config_from_path if local else _hub.load_model_config_from_hf
    try:
        config, name, arguments = read(place)
    except Exception as error:  # the hub's client and timm raise many types
        raise UsageError(
            f"Cannot load {spec}: {brief(error)}. Give a folder that timm's save_for_hf wrote."
        ) from error
    preprocessing = _preprocessing(spec, config)
    if built_for := arguments.get("img_size"):  # which timm does not note in the input's size
        height, width = np.broadcast_to(built_for, 2).tolist()
        own_size = width if width == height else (width, height)
        preprocessing = preprocessing.model_copy(update={"size": own_size})
    sized = _sized(name, size or preprocessing.size)
    architecture = rebuilt_timm_architecture(spec, {NETWORK: name, "arguments": arguments | sized})
    names = config.get("label_names") or _imagenet_classes(config)
    classes = [str(one) for one in names] if names else None

    def published() -> Published:
        return Published(
            download(spec, lambda: timm.create_model(f"hf-hub:{place}", True, **sized)), classes
        )

    def checkpoint(_: Path | None) -> Path:
        if not (found := [path for name in _FILES if (path := Path(place, name)).exists()]):
            raise UsageError(f"{place} has no {' or '.join(_FILES)}. Give its file to --weights.")
        return found[0]

    own = replace(architecture, preprocessing=preprocessing, classes=classes)
    return replace(own, checkpoint=checkpoint) if local else replace(own, published=published)


def rebuilt_timm_architecture(spec: str, config: Mapping[str, Any]) -> Architecture:
    import timm

    if (name := config[NETWORK]) not in (known := timm.list_models()):
        raise unknown_model("timm", str(name), known)
    given = config.get("arguments", {}).items()
    arguments = {key: value for key, value in given if not key.startswith(_NOT_ITS_SHAPE)}
    kept = {NETWORK: name, "arguments": arguments}
    return Architecture(spec, _builder(name, arguments), None, backbone=True, config=kept)


def _builder(name: str, arguments: Mapping[str, Any]) -> Callable[[int], nn.Module]:
    import timm

    return lambda classes: timm.create_model(name, num_classes=classes, **arguments)


def _preprocessing(spec: str, config: Mapping[str, Any]) -> Preprocessing:
    from timm.data.config import resolve_data_config

    data = resolve_data_config(pretrained_cfg=config)
    channels, height, width = data["input_size"]
    if channels not in (1, 3):
        raise UsageError(f"{spec} takes {channels} channels. Choose a model for RGB or grey.")
    return Preprocessing(
        size=height if height == width else (width, height),
        crop=data["crop_pct"],
        mean=(*data["mean"] * 3,)[:3],
        std=(*data["std"] * 3,)[:3],
        interpolation=data["interpolation"],
        squash=data["crop_mode"] == "squash",
        pad=data["crop_mode"] == "border",
    )
