"""Source images from a Dataset or a DataLoader, as they are fed to a model in training."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, IterableDataset

from stream_tta.data.image_sets import ImageSet
from stream_tta.data.labels import Labels
from stream_tta.errors import UsageError, brief
from stream_tta.images import Pixels
from stream_tta.models.given_images import as_array, channels_last, pixels_of
from stream_tta.models.manifest import Preprocessing

_IMAGE_KEYS = ("pixel_values", "image", "images", "img")
_LABEL_KEYS = ("label", "labels", "target")
_SLACK = 0.02
"""By which pixels may lie outside their range, as after bicubic scaling."""


def read_torch_data(
    data: Any, inputs: Preprocessing, most: int, seed: int, name: str = "source"
) -> ImageSet:
    """Up to so many images, drawn at random if the data allow that. They may be normalised."""
    if not (isinstance(data, Iterable) or hasattr(data, "__getitem__")) or isinstance(
        data, Mapping
    ):
        raise UsageError(
            f"`{name}` cannot be of type {type(data).__name__}. Give a Dataset, DataLoader, list "
            "or path."
        )
    try:
        with torch.random.fork_rng(devices=[]):  # for transforms that draw
            torch.default_generator.manual_seed(seed)
            items = [
                (_held(image, inputs), label)
                for image, label in islice(_items(data, np.random.default_rng(seed)), most)
            ]
        if not items:
            raise ValueError("it is empty")
        images, labels = zip(*items, strict=True)
        normalised = not all(image.dtype == np.uint8 or _within_range(image) for image in images)
        pixels = [_pixels(one, inputs if normalised else None) for one in images]
        values = None if labels[0] is None else np.array(list(map(_class_of, labels)))
    except (ValueError, TypeError, LookupError, OSError) as error:
        raise UsageError(
            f"Cannot use `{name}`: {brief(error)}. Its items must be images, or pairs of an "
            "image and its class."
        ) from error
    digest = hashlib.sha256(b"".join(map(np.ndarray.tobytes, pixels))).hexdigest()
    origin = f"`{name}`"
    if values is None:
        return ImageSet(Labels.unknown(origin, len(pixels)), pixels.__getitem__, digest)
    return ImageSet(Labels.from_array(origin, values, _names(data)), pixels.__getitem__, digest)


def _class_of(label: Any) -> Any:
    """It may be one-hot."""
    return row.argmax() if (row := as_array(label)).size > 1 else row.item()


def _names(data: Any) -> list[str] | None:
    """As torchvision's data sets have them, under any DataLoader or Subset."""
    if isinstance(names := getattr(data, "classes", None), list | tuple):
        return [str(name) for name in names]
    return _names(data.dataset) if hasattr(data, "dataset") else None


def _items(data: Any, generator: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    if isinstance(data, tuple) and len(data) == 2 and getattr(data[0], "ndim", 0) > 2:
        data = list(zip(*data, strict=True))  # all the images, and all the labels
    loader = data if isinstance(data, DataLoader) else None
    dataset = loader.dataset if loader is not None else data
    indexed = hasattr(dataset, "__getitem__") and not isinstance(dataset, IterableDataset)
    batched = loader is not None and loader.batch_sampler is not None
    if not indexed:
        given = iter(data)
    elif loader is None:
        given = (dataset[index] for index in generator.permutation(len(dataset)).tolist())
    else:  # in its own order, the first images might all be of one class
        drawn = loader.batch_sampler if batched else ([index] for index in loader.sampler)
        indices = generator.permutation(sorted({index for batch in drawn for index in batch}))
        chosen = (dataset[index] for index in indices.tolist())
        given = (loader.collate_fn([item] if batched else item) for item in chosen)
    for item in given:
        image, label = _image_and_label(item)
        if isinstance(image, list | tuple) or getattr(image, "ndim", 0) == 4 or batched:
            several = label is not None and (len(image) > 1 or np.shape(label)[:1] == (1,))
            yield from zip(image, label if several else [label] * len(image), strict=True)
        else:
            yield image, label


def _image_and_label(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        image, label = (
            next((item[k] for k in keys if k in item), None) for keys in (_IMAGE_KEYS, _LABEL_KEYS)
        )
        if image is None:
            raise ValueError(f"an item has none of the keys {', '.join(_IMAGE_KEYS)}")
        return image, label
    if isinstance(item, list | tuple):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _held(image: Any, inputs: Preprocessing) -> NDArray[Any]:
    """Floats must wait until it is known whether any is normalised. Channels come last."""
    if isinstance(image, np.ndarray | torch.Tensor) and as_array(image).dtype.kind == "f":
        image = image[0] if image.ndim == 4 and len(image) == 1 else image  # a processor's
        return np.atleast_3d(channels_last(image))[..., :3].astype(np.float16)
    pixels = pixels_of(image, least_side=inputs.least_side)
    return pixels if inputs.size == 1 else inputs.fit(pixels)


def _within_range(image: NDArray[Any]) -> bool:
    return bool(-_SLACK <= image.min() <= image.max() <= 1 + _SLACK)


def _pixels(image: NDArray[Any], normalised_by: Preprocessing | None) -> Pixels:
    if image.dtype == np.uint8:
        return image
    image = image * normalised_by.std + normalised_by.mean if normalised_by else image
    if not _within_range(image):
        raise UsageError(
            "The images' pixels do not lie between 0 and 1, even once mean and std are undone. "
            "Give the mean and std that their transform uses."
        )
    return pixels_of(image.clip(0, 1))
