"""Where a run works, and what it leaves there for the next with the same settings to go on from."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgpack
from filelock import FileLock, Timeout

from stream_tta.errors import UsageError
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.totals import Totals
from stream_tta.feeds.store import FeedStore, Posting, TimelineMark
from stream_tta.files import cannot_write, move_entries
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.transport.memory import MemoryTopics

log = logging.getLogger(__name__)

PREDICTIONS = "predictions.csv"
PREFIX = ".stream-tta-unfinished-"


class Bookmark(NamedTuple):
    """How far a run has got. The snapshot at the log's committed offset goes with it."""

    played: int
    seconds: float
    topics: MemoryTopics
    join: Join


class Unfinished:
    def __init__(self, home: Path, folder: Path) -> None:
        self._home, self._bookmark = home, home / "mark"
        self.folder = folder
        """Its entries are the run's output."""
        self.store, self.feeds = DirectoryStore(self.folder / FOLDER), FeedStore()

    def resume(self, horizon: int) -> Bookmark:
        """Drop whatever was written after the last bookmark, and return that."""
        topics = MemoryTopics()
        if not self._bookmark.exists():
            self.clear()
            self.folder.mkdir(exist_ok=True)
            return Bookmark(0, 0, topics, Join(horizon))
        try:
            saved = msgpack.unpackb(self._bookmark.read_bytes())
            topics.load(saved["log"])
            totals = Totals.model_validate_json(saved["totals"])
            if (self.folder / PREDICTIONS).stat().st_size < saved["bytes"]:
                raise ValueError("predictions are missing")
            os.truncate(self.folder / PREDICTIONS, saved["bytes"])
            for blob in self.store.keep_only(topics.commits[0].offset).sensors.values():
                for _ in self.store.read_blob(blob):  # which checks each chunk
                    pass
        except Exception as error:  # a damaged file can fail in many ways
            raise UsageError(
                f"The stopped run in {self._home} is damaged. Delete that folder to start again."
            ) from error
        join = Join(horizon, totals, saved["waiting"], saved["scored"], saved["history"])
        self.feeds.post(Posting({}, [TimelineMark(**one) for one in saved["notices"]]))
        return Bookmark(saved["played"], saved["seconds"], topics, join)

    def clear(self) -> None:
        shutil.rmtree(self.folder / FOLDER, ignore_errors=True)
        (self.folder / PREDICTIONS).unlink(missing_ok=True)

    def save(self, bookmark: Bookmark, predictions: IO[str]) -> None:
        predictions.flush()
        content = {
            "played": bookmark.played,
            "seconds": bookmark.seconds,
            "bytes": predictions.tell(),
            "log": bookmark.topics.save(),
            "totals": bookmark.join.totals.pack(),
            "waiting": bookmark.join.waiting.save(),
            "scored": bookmark.join.scored.save(),
            "history": bookmark.join.history.save(),
            "notices": [one.model_dump() for one in self.feeds.posted().marks],
        }
        draft = self._bookmark.with_suffix(".new")
        draft.write_bytes(msgpack.packb(content))
        draft.replace(self._bookmark)

    def forget_bookmark(self) -> None:
        self._bookmark.unlink(missing_ok=True)

    @property
    def resumable(self) -> bool:
        return self._bookmark.exists()


@contextmanager
def unfinished_run(out: Path, identity: Mapping[str, Any]) -> Iterator[Unfinished]:
    """If the block succeeds, its output moves into `out`. If not, only a bookmarked run stays."""
    home = _home(out, identity)
    lock, made = _claim(home)
    run, done = Unfinished(home, home / "out"), False
    try:
        with lock:
            yield run
            run.forget_bookmark()  # or a kill while moving would leave it with half of its files
            move_entries(run.folder, out)
            done = True
    finally:
        if done or not run.resumable:
            shutil.rmtree(home)
            with suppress(OSError):
                for folder in () if done else made:
                    folder.rmdir()
        else:
            log.warning("The run's place is saved. The same command goes on from there.")


@contextmanager
def endless_run(out: Path, identity: Mapping[str, Any]) -> Iterator[Unfinished]:
    """A camera's run is never finished. It writes straight into `out`, and its bookmark stays."""
    home = _home(out, identity)
    lock, _ = _claim(home)
    with lock:
        run = Unfinished(home, out)
        earlier = [(out / name).exists() for name in (PREDICTIONS, FOLDER)]
        if any(earlier) and not (home / "begun").exists():
            shutil.rmtree(home)
            raise UsageError(
                f"{out} holds a run of other footage or with other settings, which a camera's run "
                "would write over. Use the same ones, or give --out another folder."
            )
        (home / "begun").touch()
        try:
            yield run
        finally:
            if not run.resumable:
                run.clear()
                shutil.rmtree(home)


def _home(out: Path, identity: Mapping[str, Any]) -> Path:
    name = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]
    return out / (PREFIX + name)


def _claim(home: Path) -> tuple[AbstractContextManager[object], list[Path]]:
    """Returns its lock, and the folders above it that had to be made."""
    try:
        made = [folder for folder in home.parents if not folder.exists()]
        home.mkdir(parents=True, exist_ok=True)
        return FileLock(home / "lock").acquire(blocking=False), made
    except Timeout as error:
        raise UsageError(
            f"The same run is going on in {home.parent}. Give --out another folder."
        ) from error
    except OSError as error:
        raise cannot_write(home.parent, error) from error
