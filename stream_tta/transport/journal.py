"""The in-process log of one partition, with its committed frames kept in an SQLite file."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgpack

from stream_tta.errors import StoreError, brief, check_version
from stream_tta.transport.log import Commit, Incoming, Outgoing, Topic
from stream_tta.transport.memory import MemoryLog, MemoryTopics

VERSION = 1
_SET_UP = f"""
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
            rows = database.execute("SELECT record FROM frames ORDER BY position")
            frames = [Incoming(*msgpack.unpackb(record)) for (record,) in rows]
            for row in database.execute("SELECT position, note FROM committed"):
                self.topics.go_on_from(frames, Commit(*row))

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, Commit]) -> None:
        start, commit = self.topics.commits.get(0, Commit(0)).offset, offsets[0]
        rows = [(one.offset, msgpack.packb(one)) for one in self.read(0, start, commit.offset)]
        with self._errors(), self._database as database:
            database.executemany("INSERT INTO frames VALUES (?, ?)", rows)
            database.execute("REPLACE INTO committed VALUES (0, ?, ?)", commit)
        super().commit(records, offsets)

    def trim(self, offset: int) -> None:
        """Delete the frames below it."""
        if offset > self.earliest(0):
            with self._errors(), self._database as database:
                database.execute("DELETE FROM frames WHERE position < ?", [offset])
            self.topics.delete_before(Topic.FRAMES, 0, offset)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"{self._file}: {brief(error)}") from error
