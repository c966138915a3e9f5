"""An image in any form that a Python program holds it in, as 8-bit RGB."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from stream_tta.images import BadImageError, Pixels, decode, to_rgb

ImageLike = NDArray[Any] | torch.Tensor | Image.Image | bytes | str | os.PathLike[str]
_CHANNELS = (1, 3, 4)


def as_array(values: Any) -> NDArray[Any]:
    if isinstance(values, torch.Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    return np.asarray(values)


def pixels_of(
    image: ImageLike, bit_depth: int | None = None, least_side: float | None = None
) -> Pixels:
    if isinstance(image, np.ndarray | torch.Tensor):
        image = Image.fromarray(_whole_numbers(channels_last(image)))
    if isinstance(image, Image.Image):
        return to_rgb(image, bit_depth)
    if not isinstance(image, bytes | str | os.PathLike):
        raise BadImageError(f"it is a {type(image).__name__}")
    return decode(image if isinstance(image, bytes) else Path(image), bit_depth, least_side)


def channels_last(image: NDArray[Any] | torch.Tensor) -> NDArray[Any]:
    """Where the shape allows both, a tensor has its channels first, and an array last."""
    array = as_array(image)
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    if array.ndim == 3 and len(array) in _CHANNELS:
        first = isinstance(image, torch.Tensor) or array.shape[2] > 4
        array = np.moveaxis(array, 0, 2) if first else array
    if not (array.size and array.ndim in (2, 3) and max(array.shape[2:], default=1) <= 4):
        raise BadImageError(f"its shape is {tuple(image.shape)}, which is not that of one image")
    return array[..., 0] if array.shape[2:] == (1,) else array


def _whole_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype in (np.uint8, np.uint16):
        return array
    if array.dtype.kind != "f":
        raise BadImageError(f"its pixels are {array.dtype}, not uint8 or floats")
    if not -0.5 / 255 < array.min() <= array.max() < 1 + 0.5 / 255:
        raise BadImageError(
            f"its {array.dtype} pixels run from {array.min():g} to {array.max():g}, not from 0 to "
            "1. The model normalises them itself"
        )
    return np.rint(255 * array.astype(np.float32)).astype(np.uint8)
