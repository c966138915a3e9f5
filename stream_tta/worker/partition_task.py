"""One partition, for as long as it is this worker's."""

import copy
import logging
import math
import time
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.schedule import GOLDEN
from stream_tta.errors import UsageError
from stream_tta.feeds.store import FeedStore
from stream_tta.settings import MAX_SENSORS
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.snapshots.store import SnapshotStore
from stream_tta.transport.log import Commit, Incoming, Origin, Outgoing, Topic, WorkerLog
from stream_tta.transport.records import MAX_NAME_LENGTH, BadRecordError, Command, Event, read_name
from stream_tta.worker.dashboard_feed import DashboardFeed
from stream_tta.worker.dead_letters import Refusal, count_refusal
from stream_tta.worker.decoder import Reading
from stream_tta.worker.pending_commit import PendingCommit
from stream_tta.worker.recovery import Recovery
from stream_tta.worker.sensor_cache import SensorCache
from stream_tta.worker.settings_history import write_note
from stream_tta.worker.spill_store import SpillStore
from stream_tta.worker.store_writer import Capture, StoreWriter

log = logging.getLogger(__name__)

_OBEYED = {
    "freeze": "is paused: it answers, and no longer adapts",
    "resume": "adapts again",
    "reset": "starts again from the bundle",
    "rollback": "is rolled back",
}


class State(Enum):
    """A task goes through these in order. It is dropped, from any, if its commit is in doubt."""

    ASSIGNED = auto()
    """Its snapshot has yet to be loaded, and it reads nothing."""
    REPLAYING = auto()
    """It repeats the records from its snapshot up to the committed offset, and sends nothing."""
    RETUNING = auto()
    """Only if the settings have changed. It reads nothing until a snapshot holds the new ones,
    since a later replay must find them."""
    RUNNING = auto()


_READING = (State.REPLAYING, State.RUNNING)


class Policy(NamedTuple):
    """The worker's settings of these names."""

    snapshot_interval: float = math.inf
    idle_timeout: float = math.inf
    start_afresh: bool = False
    thumbnails: bool = True


class PartitionTask:
    def __init__(
        self,
        number: int,
        frames: WorkerLog,
        origin: Origin,
        stores: tuple[SnapshotStore, FeedStore],
        factory: SensorFactory,
        policy: Policy,
    ) -> None:
        self.number, self.state = number, State.ASSIGNED
        self.position = 0
        """The next unread offset."""
        self.committed = Commit(0)
        self._log, self._factory, self._policy = frames, factory, policy
        self.origin, (self._snapshots, self._feeds) = origin, stores
        self._news: list[Event] = []
        """What a replay has found, and has yet to announce."""
        self._feed = DashboardFeed(factory.bundle.manifest.classes, thumbnails=policy.thumbnails)
        self.writer = StoreWriter(number, *stores, self._feed)
        self._pending = PendingCommit(0)
        self._last_capture = time.monotonic()

    @property
    def ahead(self) -> bool:
        """Whether there is anything to commit."""
        return self.position > self.committed.offset

    def restore(self, spill_store: SpillStore) -> None:
        """From ASSIGNED: claim the stores, load a snapshot, and read on from there."""
        policy, factory = self._policy, self._factory
        new_cache = partial(SensorCache, factory, spill_store, policy.idle_timeout)
        recovery = Recovery(
            self.number, factory, new_cache, self.origin, start_afresh=policy.start_afresh
        )
        recovery.find_commit(self._log, self._snapshots, self._feeds)
        committed, earliest = recovery.committed, self._log.earliest(self.number)
        self._snapshots.claim()
        try:
            found = recovery.load(self._snapshots, earliest)
        except UsageError:
            self._prove_ownership(committed)  # or it is our offset that is stale
            raise
        self._prove_ownership(committed, recovery.events)
        if recovery.stale_store:
            self._feeds.clear()
            self._snapshots.clear()
        self._feed.activity.go_on_from(self._feeds.activity())
        self._log.seek(self.number, found.position)
        self._sensors, self._settings, self.position, loaded, sound, self._note, self._has_gap = (
            found
        )
        self._dead_letters = copy.deepcopy(loaded.dead_letters)
        depths = loaded.workings.get("bit_depth"), factory.describe_workings()["bit_depth"]
        self._decodes_anew = bool(loaded.about) and depths[0] != depths[1]
        self.committed, self._pending = committed, PendingCommit(committed.offset)
        self.state = State.REPLAYING
        self._feed.add(recovery.events)
        self.writer.start(loaded if sound else None)
        self.move_to(self.position)
        if committed.offset:
            message = "Partition %d resumes at offset %d, of %d committed."
            log.info(message, self.number, self.position, committed.offset)

    def reclaim(self) -> None:
        """After the store lost its data, or a worker that had lost the partition claimed it."""
        self._snapshots.claim()
        self._prove_ownership(self.committed)
        self.writer.start(None)  # the store may have lost anything, so nothing is built on
        log.warning(
            "Partition %d had lost its claim, and is being saved again in full.", self.number
        )

    def _prove_ownership(self, committed: Commit, events: Sequence[Event] = ()) -> None:
        """Commit the offset again, which the log lets only the owner do.

        Anyone can claim a store, but writes only after this. So a worker that has lost the
        partition writes nothing, and whoever takes the partition next claims it later than we did.
        """
        records = [Outgoing(Topic.EVENTS, None, event.pack(), self.number) for event in events]
        self._log.commit(records, {self.number: committed})
        for event in events:
            log.warning("Partition %d: %s", self.number, event.message)

    def resume(self) -> bool:
        """After a rebalance, read on, unless another has moved the partition or the log has."""
        if self.state is State.ASSIGNED or self._log.committed(self.number) != self.committed:
            return False
        if intact := self.position >= self._log.earliest(self.number):
            self._log.seek(self.number, self.position)
        return intact

    def move_to(self, offset: int) -> None:
        """Pass offsets that hold no record. At the committed one, the replay is over."""
        if self.state is State.REPLAYING and offset >= self.committed.offset:
            self.position = max(self.position, self.committed.offset)
            for name, first in self.first_waiting().items():
                if first < (unanswered := self._first_unanswered(name) or 0):
                    self._sensors.fetch(name, self.position - 1).forget_frames(unanswered)
            retuned = self._settings.last_change == self.position
            self.state = State.RETUNING if retuned else State.RUNNING
        if self.state in _READING:
            self.position = offset

    def apply(self, record: Incoming, reading: Reading) -> None:
        """Give the next record to its sensor. The outcome depends on nothing but the records."""
        self.move_to(record.offset)
        if self.state not in _READING:
            return  # it will be read again
        self._sensors.note_time(record.timestamp)
        try:
            self._deliver(record, read_name("key", record.key), reading)
        except BadRecordError as error:
            sensor = (record.key or b"")[:MAX_NAME_LENGTH].decode(errors="replace")
            refusal = Refusal(sensor, self.number, record.offset, str(error))
            count_refusal(self._dead_letters, refusal)
            self._pending.add_dead_letter(record, refusal)
            if sensor and self.state is State.RUNNING:
                self._feed.activity.note_frame(sensor, record.timestamp, refusal.reason)
        self.note_progress()
        self.position = record.offset + 1
        self.move_to(self.position)

    def _deliver(self, record: Incoming, name: str, reading: Reading) -> None:
        content, offset = reading(), record.offset
        if new := name not in self._sensors:
            if content is None:
                return
            if len(self._sensors) >= MAX_SENSORS:
                raise BadRecordError(f"too many sensors: a partition holds {MAX_SENSORS}")
        sensor, bygone = self._sensors.fetch(name, offset), self._settings.bygone_batch_size(offset)
        if not bygone:
            sensor.wake()
        if isinstance(content, Command):
            if bygone and content.action in ("reset", "rollback"):
                return  # of a model that is gone. A pause outlives it
            sensor.obey(content.action)
            self._feed.activity.note_pause(name, paused=sensor.status.paused)
            unheard = ", though it has sent no frame to this partition" if new else ""
            self._pending.add_event(record, name, content.action, _OBEYED[content.action] + unheard)
            return
        if content and self.state is State.RUNNING:
            self._feed.activity.note_frame(name, record.timestamp, None)
        # What was left waiting, waits. So even if a replay reads some record otherwise, no frame
        # is lost or answered twice.
        unanswered = None
        if replaying := self.state is State.REPLAYING:
            unanswered = self._first_unanswered(name)
            self._check_decoding(content, offset)
        if replaying and self._has_gap:
            if content and offset >= (unanswered or 0):
                sensor.hold(content)
        elif bygone:
            sensor.pass_over(content, bygone, unanswered)
        elif batches := sensor.take(content, self._settings.tuning_at(offset), unanswered):
            self._pending.add_answers(record, name, batches)

    def _check_decoding(self, frame: Frame | None, offset: int) -> None:
        if frame and frame.decoded and self._decodes_anew:
            message = "Images are now decoded otherwise, so their replay can lead to other models."
            self._news.append(
                Event(
                    event="answers_changed", message=message, partition=self.number, offset=offset
                )
            )
            self._decodes_anew = False

    def _first_unanswered(self, name: str) -> int | None:
        noted = self._note.first_waiting(name, self.committed.offset)
        return self.committed.offset if noted is None and self._has_gap else noted

    def note_progress(self) -> None:
        self._feed.activity.note_progress(listening=self.state is State.RUNNING)

    def announce(self) -> None:
        """Between commits."""
        if self._news:
            self._prove_ownership(self.committed, self._news)
            self._feed.add(self._news)
            self._news = []

    def first_waiting(self) -> dict[str, int]:
        return self._sensors.first_waiting()

    def seal(self) -> PendingCommit:
        """Hand over what has been taken in. Unless it is `ahead`, that is committed already."""
        pending, self._pending = self._pending, PendingCommit(self._pending.replayed_until)
        pending.commit = self.committed
        if self.ahead:
            pending.commit = write_note(self._settings, self.position, self.first_waiting())
        return pending

    def settle(self, pending: PendingCommit) -> None:
        """It is committed, so the stores may have its predictions."""
        self.committed = pending.commit
        self._feed.add(pending.shown)
        if pending.entries:
            self.writer.add(pending.entries)

    def snapshot(self, *, at_once: bool = False) -> None:
        """Start a snapshot, if the state is new and committed, and the interval has passed."""
        if self.writer.busy or self.state is State.REPLAYING or self.ahead:
            return
        published, interval = self.writer.published, self._policy.snapshot_interval
        due = at_once or time.monotonic() - self._last_capture >= interval
        if published is None or (due and published.offset < self.position):
            kept, changed = self._sensors.capture(published)
            manifest = SnapshotManifest(
                offset=self.position,
                settings=self._settings.model_dump(),
                sensors=kept,
                idle=self._sensors.idle,
                about=self._factory.describe(),
                created=time.time(),
                workings=self._factory.describe_workings(),
                origin=self.origin,
                dead_letters=self._dead_letters,
            )
            self.writer.add(capture=Capture(manifest, changed))
            self._last_capture = time.monotonic()
            if published is None and math.isfinite(interval):
                # Partitions that are taken up together would otherwise hold answers up together.
                self._last_capture -= interval * (self.number * GOLDEN % 1)

    def await_new_settings(self) -> None:
        """From RETUNING, once they are saved."""
        if self.writer.published is None:
            self._log.pause(self.number)
        else:
            self._log.seek(self.number, self.position)
            self.state = State.RUNNING

    def evict_idle(self) -> None:
        self._sensors.evict_one()

    def save_now(self, deadline: float) -> bool:
        """Snapshot, and wait for it. Returns whether the store is up to date."""
        if self.writer.busy:
            self.writer.drain(deadline)
        self.snapshot(at_once=True)
        saved = self.writer.drain(deadline) and self.writer.published
        return bool(saved and saved.offset == self.position)

    def close(self) -> None:
        self.writer.close()
        if self.state is not State.ASSIGNED:
            self._sensors.close()
