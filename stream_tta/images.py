"""Decoding images and bringing them to a size."""

from pathlib import Path
from typing import IO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

Pixels = NDArray[np.uint8]
"""RGB with channels last: one image (H, W, 3) or a batch (N, H, W, 3)."""

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]

MAX_PIXELS = 50_000_000
FILE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")


class BadImageError(ValueError):
    """Bytes that are no image that we can read."""


def decode(file: Path | IO[bytes], formats: tuple[str, ...]) -> Pixels:
    """Read an image of one of Pillow's `formats` as upright 8-bit RGB."""
    try:
        with Image.open(file, formats=formats) as image:
            return to_rgb(image)
    except UnidentifiedImageError as error:
        raise BadImageError(f"not a {' or '.join(formats)} image") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise BadImageError(str(error)) from error


def to_rgb(image: Image.Image) -> Pixels:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise BadImageError(f"{image.width}x{image.height} is empty or over {MAX_PIXELS:,} pixels")
    upright = ImageOps.exif_transpose(image)
    # convert() would clip 16-bit pixels, not scale them.
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    # A palette with transparency warns unless it goes by way of RGBA.
    return np.asarray((upright.convert("RGBA") if upright.mode == "P" else upright).convert("RGB"))


def fit(
    pixels: Pixels,
    side: int,
    crop: float = 1.0,
    interpolation: Interpolation = "bilinear",
    *,
    squash: bool = False,
) -> Pixels:
    """Scale the centre of an image to `side` x `side`.

    What is kept is a square that covers `crop` of the short side or, to `squash`, that share of
    each side. An image that already has the size is taken to have been through this.
    """
    height, width = pixels.shape[:2]
    if (height, width) == (side, side):
        return pixels
    across, down = (crop * (length if squash else min(height, width)) for length in (width, height))
    left, top = (width - across) / 2, (height - down) / 2
    box = (left, top, left + across, top + down)
    resampling = Image.Resampling[interpolation.upper()]
    return np.asarray(Image.fromarray(pixels).resize((side, side), resampling, box))
