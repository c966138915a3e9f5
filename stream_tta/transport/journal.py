"""The in-process log of one partition, with its committed frames kept in an SQLite file.

The file's version is its `user_version`. The table `frames` has each record's `position`, and as
msgpack its partition, offset, key, value, timestamp and headers. `committed` has the next position,
and the commit's note.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgpack

from stream_tta.errors import StoreError, brief, check_version
from stream_tta.transport.log import Commit, Incoming, Outgoing, Polled, Topic
from stream_tta.transport.memory import MemoryLog, MemoryTopics
from stream_tta.transport.records import Flush

VERSION = 1
_REPLAYED_BYTES = 16 * 2**20
"""In one poll."""
_SET_UP = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS frames (position INTEGER PRIMARY KEY, record BLOB);
CREATE TABLE IF NOT EXISTS committed (partition INTEGER PRIMARY KEY, position INTEGER, note TEXT);
PRAGMA user_version = {VERSION};
"""


class JournalledLog(MemoryLog):
    """A frame that has no commit has had no answer either, so its client sends it again."""

    def __init__(self, file: Path) -> None:
        self.topics, self._file = MemoryTopics(), file
        super().__init__(self.topics)
        with self._errors():
            self._database = database = sqlite3.connect(file, check_same_thread=False)
            check_version(str(file), database.execute("PRAGMA user_version").fetchone()[0], VERSION)
            database.executescript(_SET_UP)
            if not database.execute("PRAGMA auto_vacuum").fetchone()[0]:
                database.execute("VACUUM")  # from which on the file shrinks
            for row in database.execute("SELECT position, note FROM committed"):
                self.topics.go_on_from(Commit(*row))
            (first,) = database.execute("SELECT min(position) FROM frames").fetchone()
        self._earliest: int = self._committed if first is None else first

    @property
    def _committed(self) -> int:
        """The frames below it are in the file, and not in memory."""
        return self.topics.commits.get(0, Commit(0)).offset

    def earliest(self, partition: int) -> int:
        return self._earliest

    def poll(self, patient: bool = True) -> Polled:
        self.topics.delete_before(Topic.FRAMES, 0, end := self._committed)
        if not self._positions or self._positions[0] >= end:
            return super().poll(patient)
        records, room = [], _REPLAYED_BYTES
        for record in self.read(0, self._positions[0], end):
            if room < 0:
                end = record.offset
                break
            records.append(record)
            room -= len(record.value or b"")
        self._positions[0] = end
        return Polled(None, records, {0: end})

    def read(self, partition: int, start: int, end: int) -> Iterator[Incoming]:
        """Committed frames."""
        query = "SELECT record FROM frames WHERE position >= ? AND position < ? ORDER BY position"
        with self._errors(), closing(self._database.execute(query, (start, end))) as rows:
            yield from (Incoming(*msgpack.unpackb(record)) for (record,) in rows)

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, Commit]) -> None:
        commit = offsets[0]
        rows = (
            (r.offset, msgpack.packb(r)) for r in super().read(0, self._committed, commit.offset)
        )
        with self._errors(), self._database as database:
            database.executemany("INSERT INTO frames VALUES (?, ?)", rows)
            database.execute("REPLACE INTO committed VALUES (0, ?, ?)", commit)
        super().commit(records, offsets)

    def erase(self, key: bytes, before: int) -> None:
        """A retired sensor's frames. A replay needs their offsets, but would only retire it."""
        own = (one for one in self.read(0, 0, before) if one.key == key)
        rows = [
            (msgpack.packb(r._replace(value=Flush().pack(), headers=())), r.offset) for r in own
        ]
        self._forget("UPDATE frames SET record = ? WHERE position = ?", rows)

    def _forget(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self._errors():
            with self._database as database:
                database.executemany(statement, rows)
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # which has copies of them

    def trim(self, offset: int) -> None:
        """Delete the frames below it."""
        if offset > self.earliest(0):
            self._forget("DELETE FROM frames WHERE position < ?", [[offset]])
            self._earliest = offset

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"{self._file}: {brief(error)}") from error
