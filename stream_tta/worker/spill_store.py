"""Keeps idle sensors' states out of memory, in a file that vanishes with the process.

They are in a snapshot too. But Redis may be down when one is wanted, or lose its data.
"""

import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property

from stream_tta.errors import StoreError, brief


class SpillStore:
    def __init__(self) -> None:
        self._lock = threading.RLock()

    @cached_property
    def _file(self) -> sqlite3.Connection:
        # With no name, SQLite makes a temporary file and unlinks it at once.
        connection = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        connection.execute("CREATE TABLE chunks (content BLOB)")
        return connection

    def execute(self, statement: str, value: bytes | int) -> tuple[int, list[tuple[bytes]]]:
        """Returns the last new row's number, and any rows that were asked for."""
        try:
            with self._lock:
                cursor = self._file.execute(statement, (value,))
                return cursor.lastrowid or 0, cursor.fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"the temporary folder cannot be used: {brief(error)}") from error


class Spilled:
    """A state's chunks, which can be read any number of times. They go when this does."""

    def __init__(self, store: SpillStore, chunks: Iterable[bytes]) -> None:
        self._store = store
        self._rows: list[int] = []
        weakref.finalize(self, _delete, store, self._rows).atexit = False
        for chunk in chunks:
            self._rows.append(store.execute("INSERT INTO chunks VALUES (?)", chunk)[0])

    def __iter__(self) -> Iterator[bytes]:
        for row in self._rows:
            yield self._store.execute("SELECT content FROM chunks WHERE rowid = ?", row)[1][0][0]


def _delete(store: SpillStore, rows: list[int]) -> None:
    for row in rows:
        store.execute("DELETE FROM chunks WHERE rowid = ?", row)
