"""Reads the frames topic's records. Large ones are read ahead, while others are answered."""

import io
import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from stream_tta.adaptation.batching import Frame
from stream_tta.images import BadImageError, Pixels, decode
from stream_tta.transport import records
from stream_tta.transport.log import Incoming
from stream_tta.transport.records import BadRecordError, Command, Flush

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")
_LARGE_BYTES = 8192
"""A smaller record is read in less time than it takes to hand over."""
_AHEAD = 256
_MOST_THREADS = 8

Reading = Callable[[], Frame | Command | None]
"""Gives a record's content, which for a flush is None, or raises its fault."""


class Decoder:
    def __init__(self, fit: Callable[[Pixels], Pixels]) -> None:
        self._fit = fit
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
        if value.startswith(_SIGNATURES):
            content: records.Record = records.Frame(image=value)
        else:
            content = records.unpack(value, records.Frame, Flush, Command)
        if not isinstance(content, records.Frame):
            return content if isinstance(content, Command) else None
        time = record.timestamp if content.time is None else content.time
        frame_id = content.id or _implied_id(record)
        return Frame(frame_id, time, record.offset, self._fit(_pixels(content)))


def _implied_id(record: Incoming) -> str:
    if header := dict(record.headers).get("id"):
        return records.read_name("id header", header)
    return f"{record.partition}@{record.offset}"


def _pixels(frame: records.Frame) -> Pixels:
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
