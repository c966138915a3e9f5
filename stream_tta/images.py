"""Decoding images and bringing them to a size."""

import io
import logging
import math
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

log = logging.getLogger(__name__)

Pixels = NDArray[np.uint8]
"""RGB with channels last: one image (H, W, 3) or a batch (N, H, W, 3)."""

Size = int | tuple[int, int]
"""A square's side, or a width and a height."""
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]

MAX_PIXELS = 50_000_000
"""Of one image, and of all that this process decodes at one time."""
MAX_SIDE = 2**16
"""Each row takes memory beyond its pixels."""
MAX_FILE_BYTES = 2**30
FILE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")

_READ_AHEAD = b"\xff\0" * 8
"""libjpeg reads a little past its last pixel, so a camera's JPEG with no end marker needs these.
They stand in for two blocks at most. The marker itself would pass off any part as the whole."""
_DEEP_COLOURS = re.compile(r"(RGBA?|LA);16|65535")
"""In the arguments of a decoder. The number is a PPM's largest value."""
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF's orientation. Pillow's own function also rewrites the other tags, and fails on any
that a camera has got wrong."""


class BadImageError(ValueError):
    """Bytes that are no image that we can read."""


class NoImageError(BadImageError):
    """They do not even begin like one."""


class _PixelBudget:
    def __init__(self) -> None:
        self._left, self._changed = MAX_PIXELS, threading.Condition()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: pixels <= self._left)
            self._left -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._left += pixels
                self._changed.notify_all()


_budget = _PixelBudget()


def decode(
    file: Path | bytes, bit_depth: int | None = None, least_side: float | None = None
) -> Pixels:
    """Read an image as upright 8-bit RGB. A JPEG may shrink, as far as `least_side` allows."""
    try:
        if isinstance(file, Path) and file.stat().st_size > MAX_FILE_BYTES:
            raise BadImageError(f"it is over {MAX_FILE_BYTES >> 30} GiB")
        whole = file.read_bytes() if isinstance(file, Path) else file
        content = io.BytesIO(whole + _READ_AHEAD * whole.startswith(b"\xff\xd8"))
        with Image.open(content, formats=FILE_FORMATS) as image, _budget.holding(_count(image)):
            if least_side:
                image.draft(None, (math.ceil(least_side),) * 2)
            layout = " ".join(str(tile.args) for tile in image.tile)
            if image.mode in ("RGB", "RGBA") and _DEEP_COLOURS.search(layout):
                return _deep_colours(image, content, bit_depth, layout)
            scaled = image.format == "PPM" and not re.search("65535|;16", layout)  # by its header
            return to_rgb(image, 16 if scaled else bit_depth)
    except UnidentifiedImageError as error:
        raise NoImageError(f"not a {', '.join(FILE_FORMATS[:-1])} or PPM image") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise BadImageError(str(error)) from error


def to_rgb(image: Image.Image, bit_depth: int | None = None) -> Pixels:
    _count(image)
    image = _upright(image)
    if image.mode.startswith(("I", "F")):  # convert() would clip these, not scale them
        image = Image.fromarray(to_8_bits(np.asarray(image), bit_depth))
    if image.mode == "P":  # one with transparency warns unless it goes by way of RGBA
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _count(image: Image.Image) -> int:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise BadImageError(f"{image.width}x{image.height} is empty or over {MAX_PIXELS:,} pixels")
    if max(image.size) > MAX_SIDE:
        raise BadImageError(f"{image.width}x{image.height} has a side of over {MAX_SIDE:,} pixels")
    return image.width * image.height


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    with suppress(Exception):  # it has no orientation, or none that can be read
        return image.transpose(_TURNS[image.getexif()[ExifTags.Base.Orientation]])
    return image


def _deep_colours(
    image: Image.Image, content: io.BytesIO, bit_depth: int | None, layout: str
) -> Pixels:
    """Pillow keeps only the high byte of a colour. Told the other byte order, it keeps the low."""

    def swapped(args: object) -> object:
        if isinstance(args, tuple):
            return swapped(args[0]), *args[1:]
        return f"{args}"[:-1] + ("L" if f"{args}".endswith("B") else "B")

    values = to_rgb(image).astype(np.uint16) << 8
    if bit_depth and bit_depth < 16:
        if not re.search("RGBA?;16", layout):
            raise BadImageError("--bit-depth is not for a colour PPM, or for grey with alpha")
        with Image.open(content, formats=FILE_FORMATS) as low:
            low.tile = [tile._replace(args=swapped(tile.args)) for tile in low.tile]  # type: ignore[arg-type]
            values |= to_rgb(low)
    return to_8_bits(values, bit_depth)


def to_8_bits(values: NDArray[np.integer | np.floating], bit_depth: int | None) -> Pixels:
    low, high, depth = values.min(), values.max(), bit_depth or 16
    if values.dtype.kind == "f" or low < 0 or high >= 2**depth:
        wanted = f"--bit-depth {depth}" if bit_depth else "16 bits"
        raise BadImageError(
            f"its pixels are {values.dtype.name} from {low:g} to {high:g}, "
            f"not the whole numbers of {wanted}"
        )
    if bit_depth is None and 0 < high < 2**14:
        _suggest_bit_depth()
    return np.asarray(values // 2 ** (depth - 8), np.uint8)


@cache
def _suggest_bit_depth() -> None:
    log.warning(
        "A 16-bit image uses under a quarter of its range, and is read as very dark. If its camera "
        "has fewer bits, give their number, as in --bit-depth 12. If it is dark, --bit-depth 16."
    )


def fit(
    pixels: Pixels,
    size: Size,
    crop: float = 1.0,
    interpolation: Interpolation = "bilinear",
    *,
    squash: bool = False,
    whole_pixels: bool = False,
    border: tuple[int, ...] | None = None,
) -> Pixels:
    """Scale the centre of an image to this size.

    What is kept is `crop` of the largest part that has the wanted proportions; to `squash`, of the
    whole; or with a `border` of some colour, of the smallest view that holds the whole. Otherwise
    a crop over 1 has a black border. An image that has the size is taken to have been through this.
    """
    own, wanted = pixels.shape[1::-1], width_and_height(size)
    if own == wanted:
        return pixels
    view = view_of(own, wanted, crop, squash=squash, pad=border is not None)
    edges, sides = [], []
    for length, side, kept in zip(own, wanted, view, strict=True):
        if kept > length + 1e-6:
            side, kept = max(1, round(side * length / kept)), length
        start = (length - kept) / 2
        if whole_pixels:  # as if the whole image were scaled first, and then cut
            scaled = math.floor(length * side / kept + 1e-6)
            start, kept = (scaled - side) // 2 * length / scaled, side * length / scaled
        edges.append((max(0, start), min(length, start + kept)))
        sides.append(side)
    (left, right), (top, bottom), (width, height) = *edges, sides
    resampling = Image.Resampling[interpolation.upper()]
    image = Image.fromarray(pixels).resize((width, height), resampling, (left, top, right, bottom))
    if image.size == wanted:
        return np.asarray(image)
    framed = Image.new(image.mode, wanted, border or 0)
    framed.paste(image, ((wanted[0] - width) // 2, (wanted[1] - height) // 2))
    return np.asarray(framed)


def view_of(
    own: Sequence[int], wanted: Sequence[int], crop: float, *, squash: bool, pad: bool
) -> list[float]:
    """The width and height that `fit` keeps, in an image's own pixels. They may be beyond it."""
    choose = max if pad else min
    most = (
        own if squash else [choose(own[a], own[1 - a] * wanted[a] / wanted[1 - a]) for a in (0, 1)]
    )
    return [crop * one for one in most]


def width_and_height(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size
