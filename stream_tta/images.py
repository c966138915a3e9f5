"""Decoding images and bringing them to a size."""

from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

Pixels = NDArray[np.uint8]
"""RGB with channels last: one image (H, W, 3) or a batch (N, H, W, 3)."""

MAX_PIXELS = 50_000_000


class BadImageError(ValueError):
    """Bytes that are no image that we can read."""


def decode(file: Path | IO[bytes], formats: tuple[str, ...]) -> Pixels:
    """Read an image of one of Pillow's `formats` as upright 8-bit RGB."""
    try:
        with Image.open(file, formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}x{image.height} is over {MAX_PIXELS:,} pixels")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # convert() would clip these, not scale them
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return np.asarray(upright.convert("RGB"))
    except UnidentifiedImageError as error:
        raise BadImageError(f"not a {' or '.join(formats)} image") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise BadImageError(str(error)) from error


def fit(pixels: Pixels, side: int, crop: float = 1.0) -> Pixels:
    """Scale the centre of an image to `side` x `side`, bilinearly.

    The square that is kept covers `crop` of the short side. An image that already has the size
    is taken to have been through this, and is returned as it is.
    """
    height, width = pixels.shape[:2]
    if (height, width) == (side, side):
        return pixels
    kept = min(height, width) * crop
    left, top = (width - kept) / 2, (height - kept) / 2
    box = (left, top, left + kept, top + kept)
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR, box))
