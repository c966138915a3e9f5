"""Images and labels in one .npz file."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_tta.data.folders import looks_like_footage
from stream_tta.data.image_sets import ImageSet
from stream_tta.data.labels import Labels
from stream_tta.errors import UsageError, brief
from stream_tta.images import Pixels

MAX_BYTES = 16 * 2**30
"""Unpacked. The file is held in memory, which class folders are not."""

_FIX = "Save it with numpy.savez(path, images=..., labels=...)"


def open_npz(path: Path, name: str, *, need_labels: bool = True) -> ImageSet:
    with opened(path, name, "images") as content:
        if need_labels and "labels" not in content:
            raise looks_like_footage(name, "has no 'labels' array")
        if sum(entry.file_size for entry in content.zip.infolist()) > MAX_BYTES:
            raise UsageError(f"{name} unpacks to over {MAX_BYTES >> 30} GiB. Use class folders.")
        images = channels_last(np.asarray(content["images"]), name)
        images = to_uint8(images, scale_of([images], images.dtype, name))
        count = len(images)
        labels = (
            labels_in(content, name, count) if "labels" in content else Labels.unknown(name, count)
        )
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return ImageSet(labels, lambda index: as_rgb(images[index]), sha256)


@contextmanager
def opened(path: Path, name: str, *needed: str) -> Iterator[Any]:
    """NumPy's view of the file, which reads an array when it is asked for."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as content:
            if missing := [key for key in needed if key not in content]:
                held = ", ".join(content.files[:8]) or "nothing"
                raise UsageError(f"{name} has no {missing[0]!r} array; it holds {held}. {_FIX}.")
            yield content
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, MemoryError) as error:
        raise UsageError(
            f"Cannot read {name} as an .npz file: {brief(error)}. {_FIX}, from plain arrays."
        ) from error


def labels_in(content: Any, name: str, images: int) -> Labels:
    classes = np.asarray(content.get("classes", [])).astype(str).ravel().tolist()
    labels = Labels.from_array(name, np.asarray(content["labels"]), classes or None)
    if len(labels.values) != images:
        raise UsageError(
            f"{name} has {images} images but {len(labels.values)} labels. Give one for each."
        )
    return labels


def as_rgb(image: Pixels) -> Pixels:
    return np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)))


def channels_last(images: NDArray[Any], name: str) -> NDArray[Any]:
    """The images with one or three channels, which come last."""
    if images.size and images.ndim == 3:
        return images[..., None]
    if images.size and images.ndim == 4:
        if images.shape[3] in (1, 3, 4):
            return images[..., :3]
        if images.shape[1] in (1, 3, 4):
            return images[:, :3].transpose(0, 2, 3, 1)
    raise UsageError(
        f"The images of {name} have shape {images.shape}. "
        "Give at least one, as (N, H, W, 3), (N, 3, H, W) or (N, H, W)."
    )


def to_uint8(images: NDArray[Any], scale: int) -> Pixels:
    return np.asarray(images if scale == 1 else np.rint(images * np.float32(scale)), np.uint8)


def scale_of(parts: Iterable[NDArray[Any]], dtype: np.dtype[Any], name: str) -> int:
    """What brings the pixels of all these arrays to the range of 0 to 255."""
    if dtype == np.uint8:
        return 1
    if dtype.kind not in "iuf":
        raise UsageError(f"The images of {name} are {dtype}. Save them as uint8.")
    low, high, whole = np.inf, -np.inf, True
    for part in parts:
        low, high = np.minimum(low, part.min()), np.maximum(high, part.max())
        whole = whole and np.array_equal(part, np.rint(part))
    if low >= 0 and high <= 1 and dtype.kind == "f":
        return 255
    if low >= 0 and high <= 255 and whole:
        return 1
    raise UsageError(
        f"The pixels of {name} run from {low:g} to {high:g}. "
        "Give whole numbers from 0 to 255, or floats from 0 to 1, not normalised."
    )
