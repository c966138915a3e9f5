"""A worker in the server's own process, with its log and its snapshots in a folder."""

import queue
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.errors import UsageError, brief
from stream_tta.feeds.store import FeedStore
from stream_tta.models.threads import using_threads
from stream_tta.serving.desk import Listener
from stream_tta.settings import ModelSettings
from stream_tta.settings.serving import ServeSettings
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.transport.journal import JournalledLog
from stream_tta.transport.log import OUTPUTS, Incoming, Outgoing, Topic
from stream_tta.transport.records import Event, unpack
from stream_tta.worker.loop import Worker
from stream_tta.worker.partition_task import Policy

_IDLE_SECONDS = 0.2
_TRIM_SECONDS = 2


class OwnWorker:
    def __init__(self, settings: ServeSettings, folder: Path) -> None:
        model = settings.model_dump(include=set(ModelSettings.model_fields))
        self._factory, self._folder = SensorFactory(ModelSettings(**model)), folder.expanduser()
        if self._factory.settings.answered_together > 1:
            raise UsageError("A request cannot wait for its batch. Give --mode live, or --window.")
        self._policy = Policy(**settings.model_dump(include=set(Policy._fields)), thumbnails=False)
        self._store = DirectoryStore(self._folder / FOLDER)
        self._inbox: queue.SimpleQueue[Outgoing] = queue.SimpleQueue()
        self._trimmed = time.monotonic()

    def send(self, record: Outgoing) -> None:
        self._inbox.put(record)

    def hindrance(self) -> str | None:
        return self._worker.progress().impaired

    @contextmanager
    def open(self) -> Iterator[Listener]:
        with (
            self._lock(),
            using_threads(self._factory.threads),
            closing(JournalledLog(self._folder / "log.sqlite")) as log,
            Worker(
                self._factory, log, lambda _: (self._store, FeedStore()), self._policy
            ) as worker,
        ):
            self._worker = worker
            self._check_snapshots(log)
            worker.step()  # takes up the partition
            while log.lag(worker.progress().positions):
                worker.step()  # replays
            if not worker.save_now():
                raise UsageError(f"Cannot save to {self._folder}. Give another --state.")
            yield partial(self._answer, log)

    def _check_snapshots(self, log: JournalledLog) -> None:
        """Before a new snapshot takes the place of whatever may still be saved."""
        whole = map(self._store.is_whole, self._store.readable_manifests())
        if log.earliest(0) and not (self._policy.start_afresh or any(whole)):
            raise UsageError(
                f"No snapshot in {self._folder / FOLDER} can be read. Restore that folder from a "
                "backup, or add --start-afresh to go on with unadapted models."
            )

    def _lock(self) -> AbstractContextManager[object]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            return FileLock(self._folder / "lock").acquire(timeout=0)
        except Timeout as error:
            raise UsageError(
                f"Another server uses {self._folder}. Give another --state."
            ) from error
        except OSError as error:
            raise UsageError(f"Cannot use --state {self._folder}: {brief(error)}.") from error

    def _answer(self, log: JournalledLog, deliver: Callable[[Incoming], None]) -> None:
        with suppress(queue.Empty):
            log.topics.append([self._inbox.get(timeout=_IDLE_SECONDS)])
            log.topics.append(self._inbox.get() for _ in range(self._inbox.qsize()))
        self._worker.step()
        for topic in OUTPUTS:
            for output in log.topics.take(topic):
                news = unpack(output.value, Event) if topic is Topic.EVENTS else None
                if news and news.event == "retire":
                    log.erase(output.key or b"", news.offset)
                deliver(output)
        if time.monotonic() - self._trimmed > _TRIM_SECONDS:
            log.trim(min((one.offset for one in self._store.readable_manifests()), default=0))
            self._trimmed = time.monotonic()
