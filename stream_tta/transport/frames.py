"""What a record of the frames topic holds."""

import math
import re

import numpy as np

from stream_tta.images import BadImageError, NoImageError, Pixels, decode
from stream_tta.transport import records
from stream_tta.transport.records import BadRecordError, Command, Flush, Frame, Record

_MAP = re.compile(rb"(?!\x89PNG)[\x80-\x8f\xde\xdf]")
"""How a msgpack map begins. Any other record is taken for an image file."""


def read_content(value: bytes | None) -> Record:
    if _MAP.match(value := records.checked_value(value)):
        return records.unpack(value, Frame, Flush, Command)
    return Frame(image=value)


def pixels_in(frame: Frame, value: bytes | None, depth: int | None, least_side: float) -> Pixels:
    """`value` is the whole record."""
    if frame.shape is not None:
        return _raw(frame.shape, frame.image)
    try:
        return decode(frame.image, depth, least_side)
    except NoImageError as error:
        kind = "undecodable: not a msgpack map, and" if frame.image is value else "bad image:"
        raise BadRecordError(f"{kind} {error}{records.likeness(frame.image)}") from error
    except BadImageError as error:
        raise BadRecordError(f"bad image: {error}") from error


def _raw(shape: list[int], content: bytes) -> Pixels:
    if len(shape) != 3 or shape[2] != 3 or min(shape) < 1 or math.prod(shape) != len(content):
        raise BadRecordError(
            f"wrong shape: {shape[:4]} for {len(content)} bytes; expected [height, width, 3]"
        )
    return np.ndarray(shape, np.uint8, content)
