"""Keeps state that is not in use out of memory, in a file that vanishes with the process.

It is in a snapshot too. But Redis may be down when it is wanted, or lose its data.
"""

import logging
import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import IO, NamedTuple

from stream_tta.errors import StoreError, brief

log = logging.getLogger(__name__)

CHUNK_BYTES = 2 * 2**20 - 256
"""Small enough that Redis keeps answering its other clients while one goes in or out. It leaves
room for Redis's header: a full 2 MiB would be rounded up to 2.5 by the allocator."""


def cut_into_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for piece in pieces:
        pending += piece
        while len(pending) > CHUNK_BYTES:
            yield bytes(pending[:CHUNK_BYTES])
            del pending[:CHUNK_BYTES]
    yield bytes(pending)


class _Slot(NamedTuple):
    number: int
    size: int


class SpillStore:
    """The file is a row of slots, a chunk to each. Reading and freeing one need no room."""

    def __init__(self) -> None:
        self._lock, self._slots, self._failing = threading.Lock(), 0, False
        self.free: deque[int] = deque()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, chunk: bytes) -> _Slot | bytes:
        """A chunk that cannot be written is handed back, to stay in memory."""
        with self._lock:
            if not self.free:
                self.free.append(self._slots)
                self._slots += 1
            try:
                if os.pwrite(self._file.fileno(), chunk, self.free[0] * CHUNK_BYTES) < len(chunk):
                    raise OSError("it is full")
            except OSError as error:
                if not self._failing:
                    message = "Idle state stays in memory, since TMPDIR cannot be written (%s)."
                    log.warning(message, brief(error))
                self._failing = True
                return chunk
            return _Slot(self.free.popleft(), len(chunk))

    def get(self, slot: _Slot | bytes, start: int = 0, stop: int = CHUNK_BYTES) -> bytes:
        if isinstance(slot, bytes):
            return slot[start:stop]
        try:
            size = min(stop, slot.size) - start
            return os.pread(self._file.fileno(), size, slot.number * CHUNK_BYTES + start)
        except OSError as error:
            raise StoreError(f"TMPDIR cannot be read: {brief(error)}") from error


class Spilled:
    """A state's chunks, which can be read any number of times. They go when this does."""

    def __init__(self, store: SpillStore, chunks: Iterable[bytes]) -> None:
        self._store = store
        self._places: list[_Slot | bytes] = []
        weakref.finalize(self, _free, store, self._places).atexit = False
        for chunk in chunks:
            self._places.append(store.put(chunk))

    def __iter__(self) -> Iterator[bytes]:
        for place in self._places:
            yield self._store.get(place)

    def read(self, start: int, stop: int) -> bytearray:
        """A stretch of what `cut_into_chunks` has cut."""
        content = bytearray()
        while (at := start + len(content)) < stop:
            number, within = divmod(at, CHUNK_BYTES)
            content += self._store.get(self._places[number], within, within + stop - at)
        return content


def _free(store: SpillStore, places: list[_Slot | bytes]) -> None:
    store.free.extend(place.number for place in places if isinstance(place, _Slot))
