"""A partition's records between the poll that brought them and their turn."""

from collections import deque
from itertools import islice

from stream_tta.transport.log import Incoming, WorkerLog
from stream_tta.worker.decoder import Decoder, Reading

_ROUNDS = 3
"""Of work in hand, so that the partition does not run dry while the next fetch is under way."""
_OVERHEAD = 300
"""Bytes that a record takes beside its value."""


class Inbox:
    def __init__(self, number: int, log: WorkerLog, decoder: Decoder) -> None:
        self._number, self._log, self._decoder = number, log, decoder
        self.records: deque[Incoming] = deque()
        self.end = 0
        """It has had all records below this offset."""
        self.bytes = 0
        self._begun: deque[Reading] = deque()
        """Of the first records."""
        self._taken, self._paused = 0, True

    def read_from(self, offset: int) -> None:
        self.records.clear()
        self._begun.clear()
        self.end, self.bytes, self._paused = offset, 0, True
        self.fetch(wanted=True)

    def add(self, record: Incoming) -> None:
        self.records.append(record)
        self.end, self.bytes = record.offset + 1, self.bytes + _size_of(record)

    def take(self, ahead: int) -> tuple[Incoming, Reading]:
        """So many of the records after it are decoded meanwhile."""
        record, self._taken = self.records.popleft(), self._taken + 1
        self.bytes -= _size_of(record)
        reading = self._begun.popleft() if self._begun else self._decoder.later(record)
        self._begun += map(self._decoder.begin, islice(self.records, len(self._begun), ahead))
        return record, reading

    def end_round(self) -> bool:
        """Returns whether it runs low, at this round's pace."""
        taken, self._taken = self._taken, 0
        return len(self.records) <= _ROUNDS * taken

    def fetch(self, *, wanted: bool) -> None:
        """Whether polls are to bring more."""
        if wanted and self._paused:
            self._log.seek(self._number, self.end)
        elif not (wanted or self._paused):
            self._log.pause(self._number)
        self._paused = not wanted


def _size_of(record: Incoming) -> int:
    return len(record.value or b"") + _OVERHEAD
