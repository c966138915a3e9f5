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
from stream_tta.files import cannot_write, move_entries, write_durably
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.transport.memory import MemoryTopics

log = logging.getLogger(__name__)

PREDICTIONS = "predictions.csv"
PREFIX = ".stream-tta-unfinished-"
_IDENTITY = "identity.json"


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
            if not self.store.is_whole(self.store.keep_only(topics.commits[0].offset)):
                raise ValueError("a chunk is damaged")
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
        os.fsync(predictions.fileno())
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
        write_durably(self._bookmark, msgpack.packb(content))

    def forget_bookmark(self) -> None:
        self._bookmark.unlink(missing_ok=True)

    @property
    def resumable(self) -> bool:
        return self._bookmark.exists()


@contextmanager
def unfinished_run(out: Path, identity: Mapping[str, Any]) -> Iterator[Unfinished]:
    """If the block succeeds, its output moves into `out`. If not, only a bookmarked run stays."""
    home = _home(out, identity)
    lock, made = _claim(home, identity)
    if not (home / "mark").exists():
        _tell_of_others(home, identity)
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
    former = _home(out, {name: fact for name, fact in identity.items() if name != "query"})
    if not (home.exists() or (former / _IDENTITY).exists()) and former.exists():
        with _claim(former, identity)[0]:  # of a release that knew a URL without its query
            former.rename(home)
    lock, _ = _claim(home, identity)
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


def _tell_of_others(home: Path, identity: Mapping[str, Any]) -> None:
    for mark in home.parent.glob(f"{PREFIX}*/mark"):
        cause = "other data or settings, or another release"
        with suppress(OSError, ValueError):
            then, now = json.loads(mark.with_name(_IDENTITY).read_bytes()), _stored(identity)
            changed = {name for name in then | now if then.get(name) != now.get(name)}
            cause = f"another {', '.join(sorted(changed))}"
            cause = "other files or labels" if "content" in changed else cause
        log.warning(
            "This run starts from the first frame, since the stopped one in %s had %s. "
            "That one goes on if they are as they were. Else, delete its folder.",
            *(mark.parent, cause),
        )


def _stored(identity: Mapping[str, Any]) -> Any:
    return json.loads(json.dumps(identity))


def _claim(
    home: Path, identity: Mapping[str, Any]
) -> tuple[AbstractContextManager[object], list[Path]]:
    """Returns its lock, and the folders above it that had to be made."""
    try:
        made = [folder for folder in home.parents if not folder.exists()]
        home.mkdir(parents=True, exist_ok=True)
        lock = FileLock(home / "lock").acquire(blocking=False)
        (home / _IDENTITY).write_text(json.dumps(identity), encoding="utf-8")
        return lock, made
    except Timeout as error:
        raise UsageError(
            f"The same run is going on in {home.parent}. Give --out another folder."
        ) from error
    except OSError as error:
        raise cannot_write(home.parent, error) from error
