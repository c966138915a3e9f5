"""A partition while this worker holds it: what is committed, what is not, and what is saved."""

import logging
import math
import time
from dataclasses import dataclass, field

from stream_tta.errors import StoreError
from stream_tta.snapshots.store import Answer, PartitionStore
from stream_tta.transport.log import Commit, Incoming, Outgoing, Topic
from stream_tta.transport.records import Event, Prediction
from stream_tta.worker.bulletin import Bulletin, Seen
from stream_tta.worker.decoder import Reading
from stream_tta.worker.keeper import Keeper
from stream_tta.worker.mode import GOLDEN
from stream_tta.worker.recovery import Recovered

log = logging.getLogger(__name__)


@dataclass
class Parcel:
    """One partition's share of a transaction, and what is told once that has succeeded."""

    commit: Commit = field(default_factory=lambda: Commit(0))
    records: list[Outgoing] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    events: list[tuple[Event, int | None]] = field(default_factory=list)
    """Each with the time of the latest frame that was answered before it."""
    seen: dict[str, list[Seen]] = field(default_factory=dict)
    triggers: list[int] = field(default_factory=list)
    """When each record that completed a batch was sent."""
    updates: int = 0
    committed_at: float = 0
    """In seconds since 1970."""


class Holding:
    def __init__(
        self,
        number: int,
        store: PartitionStore,
        recovered: Recovered,
        committed: Commit,
        bulletin: Bulletin,
    ) -> None:
        self.number = number
        self.store = store
        self.partition = recovered.partition
        self.committed = committed
        self.keeper = Keeper(number, store, recovered.snapshot, bulletin)
        self._bulletin = bulletin
        self._parcel = Parcel()
        self._times: dict[str | None, int] = {}
        self._last_cut = time.monotonic()
        bulletin.add({}, [(event, None) for event in recovered.events])

    @property
    def replaying(self) -> bool:
        return self.partition.position < self.committed.offset

    @property
    def ahead(self) -> bool:
        """Whether there is anything to commit."""
        return self.partition.position > self.committed.offset

    def apply(self, record: Incoming, reading: Reading = None) -> None:
        """Take in a record. What one below the committed offset triggers, Kafka has already."""
        parcel, fresh = self._parcel, record.offset >= self.committed.offset
        updates = self.partition.updates
        outputs = self.partition.apply(record, reading)
        for number, output in enumerate(outputs, start=1):
            if isinstance(output, Prediction):
                topic, key = Topic.PREDICTIONS, record.key
                parcel.answers.append(Answer(record.offset, number, vars(output)))
                self._times[output.sensor] = output.time
            elif isinstance(output, Event):
                topic, key = Topic.EVENTS, record.key
                if fresh:
                    log.warning("%s", output.message)
                    parcel.events.append((output, self._times.get(output.sensor)))
            else:
                topic, key = Topic.DEAD_LETTERS, record.key and record.key[:256]
            if fresh:
                parcel.records.append(Outgoing(topic, key, output.pack(), self.number))
        if fresh and outputs and isinstance(outputs[0], Prediction):
            parcel.triggers.append(record.timestamp)
            parcel.updates += self.partition.updates - updates

    def seal(self) -> Parcel:
        """Hand over what has been taken in. Unless it is `ahead`, that is committed already."""
        parcel, self._parcel = self._parcel, Parcel()
        parcel.commit = self.partition.commit() if self.ahead else self.committed
        parcel.seen, self.partition.seen = self.partition.seen, {}
        return parcel

    def settle(self, parcel: Parcel) -> None:
        """It is committed, so the store may have its predictions."""
        self.committed = parcel.commit
        self._bulletin.add(parcel.seen, parcel.events)
        if parcel.answers:
            self.keeper.add(parcel.answers)

    def snapshot(self, interval: float) -> None:
        """Start a snapshot, if the state is new and committed, and `interval` has passed."""
        if self.keeper.busy or self.replaying or self.ahead or self.partition.outdated:
            return
        published = self.keeper.published
        due = time.monotonic() - self._last_cut >= interval
        if published is None or (due and published.offset < self.partition.position):
            self.keeper.add(cut=self.partition.cut(published))
            self._last_cut = time.monotonic()
            if published is None and math.isfinite(interval):
                # Partitions that are taken up together would otherwise hold answers up together.
                self._last_cut -= interval * (self.number * GOLDEN % 1)

    def retire_idle(self, seconds: float) -> None:
        if self.keeper.published and not self.replaying:
            try:
                self.partition.sensors.retire_one(self.keeper.published, seconds)
            except StoreError as error:
                log.warning("An idle sensor stays in memory: %s.", error)

    def close(self) -> None:
        self.keeper.close()
        self.partition.sensors.close()

    def save_now(self, deadline: float) -> bool:
        """Snapshot, and wait for it. Returns whether the store is up to date."""
        self.keeper.drain(deadline - time.monotonic())
        self.snapshot(interval=0)
        return self.keeper.drain(deadline - time.monotonic())
