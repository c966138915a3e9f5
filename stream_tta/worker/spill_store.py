"""Keeps idle sensors' states out of memory, in a file that vanishes with the process.

They are in a snapshot too. But Redis may be down when one is wanted, or lose its data.
"""

import logging
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import IO, NamedTuple

from stream_tta.errors import StoreError, brief
from stream_tta.snapshots.blobs import CHUNK_BYTES

log = logging.getLogger(__name__)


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
                self._file.seek(self.free[0] * CHUNK_BYTES)
                if self._file.write(chunk) < len(chunk):
                    raise OSError("it is full")
            except OSError as error:
                if not self._failing:
                    message = "Idle sensors stay in memory, since TMPDIR cannot be written (%s)."
                    log.warning(message, brief(error))
                self._failing = True
                return chunk
            return _Slot(self.free.popleft(), len(chunk))

    def get(self, slot: _Slot) -> bytes:
        try:
            with self._lock:
                self._file.seek(slot.number * CHUNK_BYTES)
                return self._file.read(slot.size)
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
            yield place if isinstance(place, bytes) else self._store.get(place)


def _free(store: SpillStore, places: list[_Slot | bytes]) -> None:
    store.free.extend(place.number for place in places if isinstance(place, _Slot))
