"""Images and labels in one .npz file."""

import hashlib
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_tta.data.image_sets import ImageSet
from stream_tta.data.labels import Labels
from stream_tta.errors import UsageError, brief
from stream_tta.images import Pixels

MAX_BYTES = 16 * 2**30
"""Unpacked. The file is held in memory, which class folders are not."""

_FIX = "Save it with numpy.savez(path, images=..., labels=...)"


def open_npz(path: Path, name: str) -> ImageSet:
    arrays = _read(path, name)
    images = _to_uint8(_channels_last(arrays["images"], name), name)
    classes = (
        [str(c) for c in arrays["classes"].astype(str).ravel()] if "classes" in arrays else None
    )
    labels = Labels.from_array(name, arrays["labels"], classes)
    if len(labels.values) != len(images):
        raise UsageError(
            f"{name} has {len(images)} images but {len(labels.values)} labels. Give one for each."
        )

    def read(index: int) -> Pixels:
        return np.ascontiguousarray(np.broadcast_to(images[index], (*images.shape[1:3], 3)))

    with path.open("rb") as file:
        return ImageSet(labels, read, hashlib.file_digest(file, "sha256").hexdigest())


def _read(path: Path, name: str) -> dict[str, NDArray[Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise UsageError(
                    f"{name} unpacks to over {MAX_BYTES >> 30} GiB. Use class folders."
                )
        with np.load(path, allow_pickle=False) as content:
            if missing := [key for key in ("images", "labels") if key not in content]:
                held = ", ".join(content.files[:8]) or "nothing"
                raise UsageError(f"{name} has no {missing[0]!r} array; it holds {held}. {_FIX}.")
            return {
                k: np.asarray(content[k]) for k in ("images", "labels", "classes") if k in content
            }
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
        raise UsageError(
            f"Cannot read {name} as an .npz file: {brief(error)}. {_FIX}, from plain arrays."
        ) from error


def _channels_last(images: NDArray[Any], name: str) -> NDArray[Any]:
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


def _to_uint8(images: NDArray[Any], name: str) -> Pixels:
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind not in "iuf":
        raise UsageError(f"The images of {name} are {images.dtype}. Save them as uint8.")
    low, high = images.min(), images.max()
    if low >= 0 and high <= 1 and images.dtype.kind == "f":
        return np.asarray(np.rint(images * np.float32(255)), np.uint8)
    if low >= 0 and high <= 255 and np.array_equal(images, np.rint(images)):
        return images.astype(np.uint8)
    raise UsageError(
        f"The pixels of {name} run from {low:g} to {high:g}. "
        "Give whole numbers from 0 to 255, or floats from 0 to 1, not normalised."
    )
