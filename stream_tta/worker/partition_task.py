"""One partition, for as long as it is this worker's."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.schedule import GOLDEN
from stream_tta.adaptation.step import Step
from stream_tta.errors import StoreError, UsageError
from stream_tta.feeds.store import FeedStore
from stream_tta.snapshots.blobs import from_chunks
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.snapshots.store import SnapshotStore
from stream_tta.spill_store import Spilled
from stream_tta.transport.log import Commit, Origin, Outgoing, Topic, WorkerLog
from stream_tta.transport.records import Event
from stream_tta.worker.dashboard_feed import DashboardFeed
from stream_tta.worker.decoder import Decoder
from stream_tta.worker.dispatcher import Dispatcher
from stream_tta.worker.generation import Generation
from stream_tta.worker.inbox import Inbox
from stream_tta.worker.past_frames import Known
from stream_tta.worker.pending_commit import PendingCommit
from stream_tta.worker.recovery import Recovery
from stream_tta.worker.sensor_cache import SensorCache
from stream_tta.worker.settings_history import Warming, write_note
from stream_tta.worker.staleness import Staleness
from stream_tta.worker.store_writer import Capture, StoreWriter
from stream_tta.worker.warming import Warmer

log = logging.getLogger(__name__)

_HELD_SECONDS = 5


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
    max_staleness: float | None = None
    start_afresh: bool = False
    thumbnails: bool = True
    keeps_changes: bool = False
    """Whether the frames to which adapting gave another answer are posted too. It is no setting."""
    warm_frames: int = 1000
    record_format: str = "msgpack"
    predictions_topic: str | None = None


class PartitionTask:
    def __init__(
        self,
        number: int,
        frames: WorkerLog,
        origin: Origin,
        stores: tuple[SnapshotStore, FeedStore],
        factory: SensorFactory,
        step: Step,
        decoder: Decoder,
        policy: Policy,
    ) -> None:
        self.number, self.state = number, State.ASSIGNED
        self.inbox = Inbox(number, frames, decoder)
        self._open_cache = ExitStack()
        self.position = 0
        """The next unread offset."""
        self.committed = Commit(0)
        self._log, self._factory, self._step, self._policy = frames, factory, step, policy
        self.origin, (self._snapshots, self._feeds) = origin, stores
        self._upgrade: Event | None = None
        self._warmed: dict[str, Spilled] = {}
        """The models that its sensors get at an upgrade's offset."""
        self._held_until: float | None = None
        """While the next record needs a store that is down."""
        self._feed = DashboardFeed(
            factory.bundle.manifest.classes,
            thumbnails=policy.thumbnails,
            changes=policy.keeps_changes,
        )
        self.writer = StoreWriter(number, *stores, self._feed)
        self._last_capture = time.monotonic()

    @property
    def ahead(self) -> bool:
        """Whether there is anything to commit."""
        return self.position > self.committed.offset

    def restore(
        self, make_cache: Callable[[float], SensorCache], generation: Generation, warmer: Warmer
    ) -> None:
        """From ASSIGNED: claim the stores, load a snapshot, and read on from there."""
        policy, factory = self._policy, self._factory

        def new_cache() -> SensorCache:
            self._open_cache.close()  # that of an attempt that has failed
            return self._open_cache.enter_context(closing(make_cache(policy.idle_timeout)))

        def warming(offset: int) -> Warming:
            return warmer.ready_for(self.number) or Warming(offset, policy.warm_frames)

        recovery = Recovery(
            *(self.number, factory, new_cache, self.origin, generation, warming),
            start_afresh=policy.start_afresh,
        )
        recovery.find_commit(self._log, self._snapshots, self._feeds)
        committed, earliest = recovery.committed, self._log.earliest(self.number)
        self._snapshots.claim()
        try:
            found = recovery.load(self._snapshots, earliest)
        except UsageError:
            self._prove_ownership(committed)  # or it is our offset that is stale
            raise
        if found.unwarmed and found.settings.warming:
            known, change = (
                Known(list(found.sensors), found.position),
                found.settings.earlier[-1][0],
            )
            self._warmed = warmer.models(self.number, found.settings.warming, known, change)
        self._prove_ownership(committed, recovery.events)
        if recovery.stale_store:
            self._feeds.clear()
            self._snapshots.clear()
        self._feed.activity.go_on_from(self._feeds.activity())
        self.inbox.read_from(found.position)
        self._staleness = Staleness(
            self.inbox, policy.max_staleness, found.note.skipped, committed.offset
        )
        warm = partial(warmer.renamed, self.number, frames=policy.warm_frames)
        self._dispatcher = Dispatcher(
            found, committed.offset, factory, self._step, self._snapshots, self._feed.activity, warm
        )
        self._sensors, self._settings, self.position = found.sensors, found.settings, found.position
        self._bundle_names = found.snapshot.known_bundles()
        self.committed, self._upgrade = committed, recovery.upgrade
        self.state = State.REPLAYING
        self._feed.add(recovery.events)
        self.writer.start(found.snapshot if found.sound_base else None)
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
            self.inbox.read_from(self.position)
        return intact

    def move_to(self, offset: int) -> None:
        """Pass offsets that hold no record. At the committed one, the replay is over."""
        if self._held_until is not None:
            return
        if self._warmed and offset >= (change := self._settings.earlier[-1][0]):
            self._step.run()
            for name in sorted(self._warmed.keys() & set(self._sensors)):
                if not self._sensors.is_paused(name):  # whose frames are not to be learned from
                    self._sensors.replace_model(name, from_chunks(self._warmed[name]), change - 1)
            self._warmed = {}
        if self.state is State.REPLAYING and offset >= self.committed.offset:
            self.position = max(self.position, self.committed.offset)
            self._dispatcher.end_replay(self.position)
            retuned = self._settings.last_change == self.position
            self.state = State.RETUNING if retuned else State.RUNNING
        if self.state in _READING:
            self.position = offset

    @property
    def _reading(self) -> bool:
        """If not, what is in its inbox will be read again."""
        return self.state in _READING and self._held_until is None

    @property
    def has_work(self) -> bool:
        return self._reading and bool(self.inbox.records)

    @property
    def ready(self) -> bool:
        """Whether its next record can be taken with no wait for a step, an update or a poll."""
        if not (self.has_work and self._staleness.can_judge(self.inbox.records[0])):
            return False
        return not (self.awaited or self._sensors.loaded(self._next_sensor) in self._step)

    @property
    def awaited(self) -> Future[Any] | None:
        """What its next record's sensor waits for. None is loaded for a frame that is skipped."""
        if not self.has_work:
            return None
        name, record = self._next_sensor, self.inbox.records[0]
        if not self._sensors.loaded(name) and self._staleness.may_skip(record, self._saved):
            return None
        return self._sensors.awaited(name)

    @property
    def _next_sensor(self) -> str:
        return (self.inbox.records[0].key or b"").decode(errors="replace")

    def take_next(self, ahead: int) -> None:
        """So many records are decoded ahead, unless they might be skipped."""
        record, reading = self.inbox.take(ahead if self._policy.max_staleness is None else 0)
        self.move_to(record.offset)
        if not self._reading:
            return
        try:
            self._dispatcher.deliver(record, reading, self._staleness.skips(record, self._saved))
        except StoreError as error:
            log.warning("Partition %d waits at offset %d (%s).", self.number, record.offset, error)
            self._held_until = time.monotonic() + _HELD_SECONDS
            return
        self.note_progress()
        self.position = record.offset + 1
        self.move_to(self.position)

    @property
    def _saved(self) -> int:
        return published.offset if (published := self.writer.published) else 0

    def note_progress(self) -> None:
        if self._held_until is None:
            self._feed.activity.note_progress(listening=self.state is State.RUNNING)

    def announce(self) -> None:
        """Between commits."""
        if news := self._dispatcher.news:
            self._prove_ownership(self.committed, news)
            self._feed.add(news)
            news.clear()

    def first_waiting(self) -> dict[str, int]:
        return self._sensors.first_waiting()

    def seal(self) -> PendingCommit:
        """Hand over what has been taken in. Unless it is `ahead`, that is committed already."""
        pending = self._dispatcher.take_pending()
        pending.commit = self.committed
        if self.ahead:
            pending.commit = self._noted(self.position)
        return pending

    def _noted(self, offset: int) -> Commit:
        return write_note(self._settings, offset, self.first_waiting(), self._staleness.noted)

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
        at_once |= self._dispatcher.snapshot_wanted or self._staleness.wants_snapshot(self._saved)
        self._dispatcher.snapshot_wanted = False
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
                dead_letters=self._dispatcher.dead_letters,
                last_answer=self._dispatcher.last_answer,
                bundle_names=self._bundle_names,
                record_format=self._policy.record_format,
                predictions_topic=self._policy.predictions_topic,
                top_k=self._factory.naming.top_k,
            )
            self.writer.add(capture=Capture(manifest, changed))
            self._last_capture = time.monotonic()
            if published is None and math.isfinite(interval):
                # Partitions that are taken up together would otherwise hold answers up together.
                self._last_capture -= interval * (self.number * GOLDEN % 1)

    def read_on(self, sight: int) -> None:
        """Fetch more, unless it has enough or waits for a store.

        That is to save its new settings, or to give what a record needs. With a bound on
        staleness, enough is `sight` bytes.
        """
        inbox, retuning, held = self.inbox, self.state is State.RETUNING, self._held_until
        if self._reading:
            low = inbox.end_round() or not self._staleness.can_judge(inbox.records[0])
            looks_ahead = self._policy.max_staleness is not None and inbox.bytes < sight
            inbox.fetch(wanted=low or looks_ahead)
            return
        if (retuning and self.writer.published is None) or time.monotonic() < (held or 0):
            inbox.fetch(wanted=False)
            return
        if retuning and self._upgrade:
            commit = self._noted(self.committed.offset)  # tells the former owner that it is stale
            self._prove_ownership(commit, [self._upgrade])
            self._feed.add([self._upgrade])
            self.committed, self._upgrade = commit, None
        inbox.read_from(self.position)
        self.state, self._held_until = State.RUNNING if retuning else self.state, None

    def evict_idle(self) -> None:
        self._sensors.evict_one()

    def save_now(self, deadline: float) -> bool:
        """Snapshot, and wait for it. Returns whether the store is up to date."""
        if self.writer.busy:
            self.writer.drain(deadline)
        self.snapshot(at_once=True)
        saved = self.writer.drain(deadline) and self.writer.published
        return bool(saved and saved.offset == self.position)

    def close(self, deadline: float) -> None:
        self.writer.close(deadline)
        self._open_cache.close()
