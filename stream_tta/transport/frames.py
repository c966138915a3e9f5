"""What a record of the frames topic holds."""

import hashlib
import math
import re

import msgpack
import numpy as np

from stream_tta.images import BadImageError, NoImageError, Pixels, decode
from stream_tta.record import Record
from stream_tta.transport import json_records, records
from stream_tta.transport.log import Incoming
from stream_tta.transport.records import Adoption, BadRecordError, Command, Flush, Frame

_MAP = re.compile(rb"(?!\x89PNG)[\x80-\x8f\xde\xdf]")
"""How a msgpack map begins. Any other record, but for JSON, is taken for an image file."""
DIGEST_BYTES = 8
REGION = ",".join([r" *(-?[0-9]{1,9}(?:\.[0-9]{1,20})?) *"] * 4)
_REGION = re.compile(REGION.encode())
"""A header of that name with any other text, such as eu-west-1, is not meant for us."""


def read_content(record: Incoming) -> Record:
    """A frame has its id, time and region, wherever the record gives them."""
    content = _unpacked(records.checked_value(record.value))
    if not isinstance(content, Frame):
        return content
    headers, implied = dict(record.headers), dict[str, object]()
    if content.id is None:
        header = headers.get("id")
        place = f"{record.partition}@{record.offset}"
        implied["id"] = records.read_name("id header", header) if header else place
    if content.time is None:
        implied["time"] = record.timestamp
    if content.region is None and (region := _REGION.fullmatch(headers.get("region") or b"")):
        implied["region"] = list(map(float, region.groups()))
    return content.model_copy(update=implied) if implied else content


def _unpacked(value: bytes) -> Record:
    if _MAP.match(value) or json_records.START.match(value):
        return records.unpack(value, Frame, Flush, Command, Adoption)
    return Frame(image=value)


def digest_of(frame: Frame) -> bytes:
    """Not of its time, which a second sending may leave to the clock again."""
    digest = hashlib.blake2b(frame.image, digest_size=DIGEST_BYTES)
    digest.update(msgpack.packb([frame.shape, frame.region]))
    return digest.digest()


def pixels_in(frame: Frame, value: bytes | None, depth: int | None, least_side: float) -> Pixels:
    """`value` is the whole record. A region counts in the image's own pixels, so none shrinks."""
    if frame.region is None:
        return _whole(frame, value, depth, least_side)
    pixels, (x, y, width, height) = _whole(frame, value, depth, None), frame.region
    rows, columns = pixels.shape[:2]
    left, right = np.clip([x, x + width], 0, columns)
    top, bottom = np.clip([y, y + height], 0, rows)
    if left >= right or top >= bottom:
        raise BadRecordError(f"bad region: {frame.region} holds nothing of {columns}x{rows} pixels")
    if max(frame.region) <= 1:
        raise BadRecordError(f"bad region: {frame.region} seems to be in shares, and not in pixels")
    return pixels[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].copy()


def _whole(
    frame: Frame, value: bytes | None, depth: int | None, least_side: float | None
) -> Pixels:
    if frame.shape is not None:
        return _raw(frame.shape, frame.image)
    try:
        return decode(frame.image, depth, least_side)
    except NoImageError as error:
        kind = (
            "undecodable: not a map in JSON or msgpack, and"
            if frame.image is value
            else "bad image:"
        )
        raise BadRecordError(f"{kind} {error}{records.likeness(frame.image)}") from error
    except BadImageError as error:
        raise BadRecordError(f"bad image: {error}") from error


def _raw(shape: list[int], content: bytes) -> Pixels:
    if len(shape) != 3 or shape[2] != 3 or min(shape) < 1 or math.prod(shape) != len(content):
        raise BadRecordError(
            f"wrong shape: {shape[:4]} for {len(content)} bytes; expected [height, width, 3]"
        )
    return np.ndarray(shape, np.uint8, content)
