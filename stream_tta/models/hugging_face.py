"""The image models of transformers, from Hugging Face's hub or a folder. None brings code along."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image
from torch import nn

from stream_tta.errors import UsageError, brief
from stream_tta.images import Size, width_and_height
from stream_tta.models.architecture import Architecture, Published
from stream_tta.models.lora import ADAPTER_CONFIG, base_alone, merged
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.outputs import refuse_detector
from stream_tta.models.timm_models import saved_timm_architecture

T = TypeVar("T")

_NOT_ITS_SHAPE = {"id2label", "label2id", "auto_map", "dtype", "torch_dtype"}
_KERNELS = ("attn_implementation", "experts_implementation")
"""These can name code on the hub."""
_GRIDDED = ("vit", "dinov2")
"""They learn an embedding for the class token, and one for each place on a square grid."""
_RAMP = 512, 1024


def hf_architecture(
    name: str, saved: Mapping[str, Any] | None = None, size: Size | None = None
) -> Architecture:
    """With the `config` that a bundle has saved, nothing is read from the hub or the folder.

    `size` is that of the input, if the published weights are wanted for another than their own.
    """
    spec = f"hf:{name}"
    try:
        import transformers
    except ImportError as error:
        raise UsageError(
            f"{spec} needs transformers. Install it: pip install 'stream-tta[hf]'"
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if saved:
        return Architecture(spec, _builder(spec, saved), None, backbone=True, config=dict(saved))

    folder = Path(name).expanduser()
    place = str(folder) if folder.is_dir() else name
    stated = _fetch(spec, lambda: transformers.PretrainedConfig.get_config_dict(place)[0])
    _refuse_multi_label(spec, stated)
    if "architecture" in stated and stated.get("model_type") in (None, "timm_wrapper"):
        return saved_timm_architecture(spec, place, size)
    adapted = (folder / ADAPTER_CONFIG).exists()
    if not (adapted and stated) and transformers.utils.find_adapter_config_file(place):
        raise UsageError(
            f"{spec} is an adapter. Give a folder that has both it and its model, whose "
            "config.json has the adapter's classes."
        )
    kinds = " ".join(stated.get("architectures") or ())
    if "Detection" in kinds or "Segmentation" in kinds:
        raise refuse_detector(spec)
    config = _config_of(spec, stated | _labels_as_text(stated))
    classifies, labels = "ForImageClassification" in kinds, config.id2label
    shape = {k: v for k, v in config.to_dict().items() if k not in _NOT_ITS_SHAPE}
    if shrinks := size and not classifies and config.model_type in _GRIDDED:
        shape["image_size"] = min(config.image_size, max(width_and_height(size or 0)))
    names = [str(labels[number]) for number in sorted(labels)]
    named = classifies and len(names) > 1 and names[0] != "LABEL_0"

    def published() -> Published:
        with base_alone(folder) if adapted else nullcontext(place) as base:
            network, report = _fetch(
                spec,
                lambda: _loader(classifies).from_pretrained(
                    base, config=config, trust_remote_code=False, output_loading_info=True
                ),
            )
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise UsageError(f"The weights of {spec} lack {missing[0]}. Save the model again.")
        if classifies and (strays := sorted(k for k in report["unexpected_keys"] if _is_used(k))):
            raise UsageError(
                f"{spec} has weights with no place in transformers' {type(network).__name__}, such "
                f"as {strays[0]}. Merge them in, or wrap the model as python:MODULE:FACTORY."
            )
        network = merged(network, folder) if adapted else network
        if shrinks:
            _shrink_positions(network, shape["image_size"] // config.patch_size)
        return Published(_for_images(spec, network.float()), names if named else None)

    preprocessing = _preprocessing(spec, place)
    build = _builder(spec, shape)
    return Architecture(spec, build, preprocessing, published, backbone=True, config=shape)


def _refuse_multi_label(spec: str, stated: Mapping[str, Any]) -> None:
    """One output is for two classes, however it was trained."""
    kinds = {"regression": "regression", "multi_label_classification": "multi-label classification"}
    if (kind := kinds.get(stated.get("problem_type", ""))) and len(
        stated.get("id2label", "..")
    ) > 1:
        raise UsageError(
            f"{spec} is for {kind}, so its outputs do not compete for one answer. If they do, as "
            "after training on soft labels, delete problem_type from its config.json."
        )


def _labels_as_text(stated: Mapping[str, Any]) -> dict[str, Any]:
    names = {number: str(name) for number, name in (stated.get("id2label") or {}).items()}
    return {"id2label": names, "label2id": None} if names else {}


def _is_used(weight: str) -> bool:
    """Whether it may have shaped a classifier's answers. These are left over from pre-training."""
    return not any(word in weight for word in ("pooler", "mask_token", "num_batches_tracked"))


def _shrink_positions(network: Any, grid: int) -> None:
    """transformers would sample them without smoothing, which costs small inputs many points."""
    from timm.layers import resample_abs_pos_embed

    positions = network.embeddings.position_embeddings
    positions.data = resample_abs_pos_embed(positions.data, [grid, grid])


def _loader(classifies: bool) -> Any:
    from transformers import AutoModel, AutoModelForImageClassification

    return AutoModelForImageClassification if classifies else AutoModel


def _config_of(spec: str, stated: Mapping[str, Any]) -> Any:
    from transformers import CONFIG_MAPPING

    if (kind := stated.get("model_type")) not in CONFIG_MAPPING or kind == "timm_wrapper":
        raise UsageError(
            f"{spec} has no config.json of a model that transformers has. Code from the hub is "
            "never run: wrap the model as python:MODULE:FACTORY."
        )
    return _fetch(spec, lambda: CONFIG_MAPPING[kind].from_dict(_without_kernels(stated)))


def _without_kernels(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_kernels(value) if isinstance(value, Mapping) else value
        for key, value in config.items()
        if not any(word in str(key) for word in _KERNELS)
    }


def _builder(spec: str, shape: Mapping[str, Any]) -> Callable[[int], nn.Module]:
    def build(classes: int) -> nn.Module:
        from transformers import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING as CLASSIFIERS

        config = _config_of(spec, {**shape, "architectures": shape.get("architectures") or []})
        config.num_labels, loader = (
            classes or 2,
            _loader(classes > 0 and type(config) in CLASSIFIERS),
        )
        network = _fetch(spec, lambda: loader.from_config(config, trust_remote_code=False))
        return _for_images(spec, network)

    return build


def _for_images(spec: str, model: Any) -> nn.Module:
    """Of a model for images and text, the part for images."""
    network: nn.Module = model.vision_model if hasattr(model, "text_model") else model
    arguments = inspect.signature(network.forward).parameters
    if next(iter(arguments)) != "pixel_values" or "decoder_input_ids" in arguments:
        raise UsageError(f"{spec} is no image classifier, nor a backbone for one. Choose another.")
    if "interpolate_pos_encoding" in arguments:
        network.register_forward_pre_hook(_at_any_size, with_kwargs=True)
    return network


def _at_any_size(network: Any, inputs: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Only where it is needed, since it takes the positions for a square."""
    own = getattr(network.config, "vision_config", network.config).image_size
    other = tuple(inputs[0].shape[2:]) != tuple(np.broadcast_to(own, 2))
    return inputs, options | {"interpolate_pos_encoding": other}


def _fetch(spec: str, load: Callable[[], T]) -> T:
    try:
        return load()
    except Exception as error:  # the hub's client and transformers raise many types
        raise UsageError(
            f"Cannot load {spec}: {brief(error)}. Give a name on the hub, as in "
            "hf:microsoft/resnet-50, or a folder that save_pretrained wrote."
        ) from error


def _preprocessing(spec: str, place: str) -> Preprocessing | None:
    from transformers import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(place, trust_remote_code=False)
    except (OSError, ValueError):  # it has none, and the user is asked for the size
        return None
    return _fetch(spec, lambda: measure_processor(processor))


def measure_processor(processor: Any) -> Preprocessing:
    """From what it does to test images, since each kind spells its settings in its own way."""

    def processed(pixels: Any, shape: tuple[int, int] = _RAMP) -> Any:
        image = Image.fromarray(np.broadcast_to(pixels, (*shape, 3)).astype(np.uint8))
        return processor(image, return_tensors="pt")["pixel_values"][0].double().numpy()

    black, white = (processed(level)[:, 0, 0] for level in (0, 255))
    std = 1 / (white - black)
    down, across = np.indices(_RAMP) * 256 // np.reshape(_RAMP, (2, 1, 1))
    ramps = (processed(np.dstack([across, down, 0 * down])).T - black).T * std[:, None, None]
    swapped = ramps[0].max() < 0.01
    lines = ramps[1].mean(1), ramps[2 if swapped else 0].mean(0)
    tall, wide = (np.polyfit(range(len(one)), one, 1)[0] * len(one) * 255 / 256 for one in lines)
    height, width = map(len, lines)
    uncut = processed(0, _RAMP[::-1]).shape[1:] != (height, width)
    order = slice(None, None, -1 if swapped else 1)
    return Preprocessing(
        size=height if uncut or width == height else (width, height),
        crop=min(1, height / round(height / tall)),
        mean=tuple((-black * std)[order].round(6) + 0.0),
        std=tuple(std[order].round(6)),
        interpolation=Image.Resampling(processor.resample).name.lower(),
        squash=not uncut and abs(tall - wide) < 0.05,
        whole_pixels=True,
        colours="bgr" if swapped else "rgb",
    )
