"""Reads the frames topic's records. Large ones are read ahead, while others are answered."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from stream_tta.adaptation.batching import Frame
from stream_tta.models.manifest import Preprocessing
from stream_tta.record import Record
from stream_tta.transport import records
from stream_tta.transport.frames import digest_of, pixels_in, read_content
from stream_tta.transport.log import ALERT_HEADER, FRAME_HEADER, RECEIPT_HEADER, Incoming

_LARGE_BYTES = 8192
"""A smaller record is read in less time than it takes to hand over."""
_HEADER_BYTES = 512
"""So is one that is only so much larger than the raw pixels of a frame of the model's size."""
_MOST_THREADS = 8
MAX_BAGGAGE_BYTES = 32 * 1024


class Sent(NamedTuple):
    frame: Frame
    digest: bytes | None
    """Of one that is marked `once`."""


Reading = Callable[[], Sent | Record]
"""Gives a record's content, or raises its fault."""


class Decoder:
    def __init__(self, inputs: Preprocessing, bit_depth: int | None) -> None:
        self._inputs, self._bit_depth = inputs, bit_depth
        self._raw_bytes = 3 * math.prod(inputs.shape)
        self._pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1), "decoder")

    def later(self, record: Incoming) -> Reading:
        return partial(self.read, record)

    def begin(self, record: Incoming) -> Reading:
        size = len(record.value or b"")
        if size < _LARGE_BYTES or 0 < size - self._raw_bytes < _HEADER_BYTES:
            return self.later(record)
        return self._pool.submit(self.read, record).result

    def read(self, record: Incoming) -> Sent | Record:
        if not isinstance(content := read_content(record), records.Frame):
            return content
        pixels = pixels_in(content, record.value, self._bit_depth, self._inputs.least_side)
        frame = Frame(
            content.id or "",
            content.time or 0,
            record.offset,
            self._inputs.fit_frame(pixels),
            content.shape is None,
            baggage_of(record),
        )
        return Sent(frame, digest_of(content) if content.once else None)


def baggage_of(record: Incoming) -> list[tuple[str, bytes]]:
    """The headers that its outputs repeat: all but those of our own names, as far as they fit."""
    kept, room = [], MAX_BAGGAGE_BYTES
    for name, value in record.headers:
        size = len(name.encode()) + len(value or b"") + 8
        if name not in (FRAME_HEADER, RECEIPT_HEADER, ALERT_HEADER) and size <= room:
            kept.append((name, value or b""))
            room -= size
    return kept
