"""Decodes and scales large frames on other threads, while earlier ones are answered."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from stream_tta.images import Pixels
from stream_tta.transport.frames import Content, Picture, read_frame
from stream_tta.transport.log import Incoming

_LARGE_BYTES = 8192
"""A smaller record is read in less time than it takes to hand over."""
_AHEAD = 256
_MOST_THREADS = 8

Reading = Callable[[], Content] | None
"""Waits for a record's content, or raises its fault. None if the record has not been read."""


class Decoder:
    def __init__(self, fit: Callable[[Pixels], Pixels]) -> None:
        self._fit = fit
        self._pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1), "decoder")

    def ahead(self, records: Sequence[Incoming]) -> Iterator[tuple[Incoming, Reading]]:
        """The records, in their order."""
        begun: deque[tuple[Incoming, Reading]] = deque()
        for record in records:
            large = len(records) > 1 and len(record.value or b"") >= _LARGE_BYTES
            begun.append((record, self._pool.submit(self._read, record).result if large else None))
            if len(begun) > _AHEAD:
                yield begun.popleft()
        yield from begun

    def _read(self, record: Incoming) -> Content:
        content = read_frame(record)
        if isinstance(content, Picture):
            return content._replace(pixels=self._fit(content.pixels))
        return content
