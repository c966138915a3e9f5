"""Reads the frames topic's records. Large ones are read ahead, while others are answered."""

import math
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from stream_tta.adaptation.batching import Frame
from stream_tta.images import BadImageError, NoImageError, Pixels, decode
from stream_tta.models.manifest import Preprocessing
from stream_tta.transport import records
from stream_tta.transport.log import Incoming
from stream_tta.transport.records import BadRecordError, Command, Flush

_MAP = re.compile(rb"(?!\x89PNG)[\x80-\x8f\xde\xdf]")
"""How a msgpack map begins. Any other record is taken for an image file."""
_LARGE_BYTES = 8192
"""A smaller record is read in less time than it takes to hand over."""
_AHEAD = 256
_MOST_THREADS = 8

Reading = Callable[[], Frame | Command | None]
"""Gives a record's content, which for a flush is None, or raises its fault."""


class Decoder:
    def __init__(self, inputs: Preprocessing, bit_depth: int | None) -> None:
        self._inputs, self._bit_depth = inputs, bit_depth
        self._pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1), "decoder")

    def ahead(self, polled: Sequence[Incoming]) -> Iterator[tuple[Incoming, Reading]]:
        """The records, in their order."""
        begun: deque[tuple[Incoming, Reading]] = deque()
        for record in polled:
            reading: Reading = partial(self._read, record)
            if len(polled) > 1 and len(record.value or b"") >= _LARGE_BYTES:
                reading = self._pool.submit(reading).result
            begun.append((record, reading))
            if len(begun) > _AHEAD:
                yield begun.popleft()
        yield from begun

    def _read(self, record: Incoming) -> Frame | Command | None:
        value = records.checked_value(record.value)
        if _MAP.match(value):
            content: records.Record = records.unpack(value, records.Frame, Flush, Command)
        else:
            content = records.Frame(image=value)
        if not isinstance(content, records.Frame):
            return content if isinstance(content, Command) else None
        time = record.timestamp if content.time is None else content.time
        frame_id = content.id or _implied_id(record)
        shape, image = content.shape, content.image
        pixels = self._decode(image, bare=image is value) if shape is None else _raw(shape, image)
        return Frame(frame_id, time, record.offset, self._inputs.fit(pixels), shape is None)

    def _decode(self, file: bytes, *, bare: bool) -> Pixels:
        try:
            return decode(file, self._bit_depth, self._inputs.least_side)
        except NoImageError as error:
            kind = "undecodable: not a msgpack map, and" if bare else "bad image:"
            raise BadRecordError(f"{kind} {error}{records.likeness(file)}") from error
        except BadImageError as error:
            raise BadRecordError(f"bad image: {error}") from error


def _implied_id(record: Incoming) -> str:
    if header := dict(record.headers).get("id"):
        return records.read_name("id header", header)
    return f"{record.partition}@{record.offset}"


def _raw(shape: list[int], content: bytes) -> Pixels:
    if len(shape) != 3 or shape[2] != 3 or min(shape) < 1 or math.prod(shape) != len(content):
        raise BadRecordError(
            f"wrong shape: {shape[:4]} for {len(content)} bytes; expected [height, width, 3]"
        )
    return np.ndarray(shape, np.uint8, content)
