"""Reads the frames topic's records. Large ones are read ahead, while others are answered."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from stream_tta.adaptation.batching import Frame
from stream_tta.models.manifest import Preprocessing
from stream_tta.transport import records
from stream_tta.transport.frames import pixels_in, read_content
from stream_tta.transport.log import Incoming
from stream_tta.transport.records import Command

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
        content = read_content(record.value)
        if not isinstance(content, records.Frame):
            return content if isinstance(content, Command) else None
        time = record.timestamp if content.time is None else content.time
        frame_id = content.id or _implied_id(record)
        pixels = pixels_in(content, record.value, self._bit_depth, self._inputs.least_side)
        return Frame(frame_id, time, record.offset, self._inputs.fit(pixels), content.shape is None)


def _implied_id(record: Incoming) -> str:
    if header := dict(record.headers).get("id"):
        return records.read_name("id header", header)
    return f"{record.partition}@{record.offset}"
