"""A partition while this worker holds it: what is committed, what is not, and what is saved."""

import logging
import math
import time
from typing import NamedTuple

from stream_tta.errors import StoreError
from stream_tta.snapshots.store import Answer, PartitionStore
from stream_tta.transport.log import Commit, Incoming, Outgoing, Topic
from stream_tta.transport.records import Event, Prediction
from stream_tta.worker.decoder import Reading
from stream_tta.worker.keeper import Keeper
from stream_tta.worker.mode import GOLDEN
from stream_tta.worker.recovery import Recovered

log = logging.getLogger(__name__)


class Parcel(NamedTuple):
    """One partition's share of a transaction."""

    commit: Commit
    records: list[Outgoing]
    answers: list[Answer]


class Holding:
    def __init__(
        self, number: int, store: PartitionStore, recovered: Recovered, committed: Commit
    ) -> None:
        self.number = number
        self.store = store
        self.partition = recovered.partition
        self.committed = committed
        self.keeper = Keeper(number, store, recovered.snapshot)
        self._records: list[Outgoing] = []
        self._answers: list[Answer] = []
        self._last_cut = time.monotonic()

    @property
    def replaying(self) -> bool:
        return self.partition.position < self.committed.offset

    @property
    def ahead(self) -> bool:
        """Whether there is anything to commit."""
        return self.partition.position > self.committed.offset

    def apply(self, record: Incoming, reading: Reading = None) -> None:
        """Take in a record. What one below the committed offset triggers, Kafka has already."""
        fresh = record.offset >= self.committed.offset
        for number, output in enumerate(self.partition.apply(record, reading), start=1):
            if isinstance(output, Prediction):
                topic, key = Topic.PREDICTIONS, record.key
                self._answers.append(Answer(record.offset, number, vars(output)))
            elif isinstance(output, Event):
                topic, key = Topic.EVENTS, record.key
                if fresh:
                    log.warning("%s", output.message)
            else:
                topic, key = Topic.DEAD_LETTERS, record.key and record.key[:256]
            if fresh:
                self._records.append(Outgoing(topic, key, output.pack(), self.number))

    def seal(self) -> Parcel:
        """Hand over what has been taken in, to be committed."""
        parcel = Parcel(self.partition.commit(), self._records, self._answers)
        self._records, self._answers = [], []
        return parcel

    def settle(self, parcel: Parcel) -> None:
        """It is committed, so the store may have its predictions."""
        self.committed = parcel.commit
        if parcel.answers:
            self.keeper.add(parcel.answers)

    def offer_replayed(self) -> None:
        """While it is not `ahead`, its predictions are those of an earlier commit."""
        if self._answers:
            self.keeper.add(self._answers)
            self._answers = []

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
