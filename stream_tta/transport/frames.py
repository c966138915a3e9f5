"""Reads the frames topic, whose records are ours or bare images."""

import io
import math
from typing import NamedTuple

import numpy as np

from stream_tta.images import BadImageError, Pixels, decode
from stream_tta.transport.log import Incoming
from stream_tta.transport.records import (
    BadRecordError,
    Command,
    Flush,
    Frame,
    checked_value,
    read_name,
    unpack,
)

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")


class Picture(NamedTuple):
    """A frame, decoded, with the gaps in its record filled."""

    id: str
    time: int
    offset: int
    pixels: Pixels


Content = Picture | Flush | Command


def read_frame(record: Incoming) -> Content:
    value = checked_value(record.value)
    bare = value.startswith(_SIGNATURES)
    content = Frame(image=value) if bare else unpack(value, Frame, Flush, Command)
    if isinstance(content, Command):
        return content
    if not isinstance(content, Frame):
        return Flush()
    time = record.timestamp if content.time is None else content.time
    return Picture(content.id or _implied_id(record), time, record.offset, _pixels(content))


def _implied_id(record: Incoming) -> str:
    header = dict(record.headers).get("id")
    return read_name("id header", header) if header else f"{record.partition}@{record.offset}"


def _pixels(frame: Frame) -> Pixels:
    if frame.shape is None:
        try:
            return decode(io.BytesIO(frame.image), ("JPEG", "PNG"))
        except BadImageError as error:
            raise BadRecordError(f"bad image: {error}") from error
    shape = frame.shape
    if len(shape) != 3 or shape[2] != 3 or min(shape) < 1 or math.prod(shape) != len(frame.image):
        raise BadRecordError(
            f"wrong shape: {shape[:4]} for {len(frame.image)} bytes; expected [height, width, 3]"
        )
    return np.ndarray(shape, np.uint8, frame.image)
