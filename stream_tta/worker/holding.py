"""A partition while this worker holds it: what is committed, what is not, and what is saved."""

import logging
import math
import time

from stream_tta.errors import StoreError
from stream_tta.snapshots.store import Answer, PartitionStore
from stream_tta.transport.log import Commit, Incoming, Outgoing, Topic
from stream_tta.transport.records import Event, Prediction
from stream_tta.worker.keeper import Keeper
from stream_tta.worker.mode import GOLDEN
from stream_tta.worker.recovery import Recovered

log = logging.getLogger(__name__)


class Holding:
    def __init__(
        self, number: int, store: PartitionStore, recovered: Recovered, committed: Commit
    ) -> None:
        self.number = number
        self.store = store
        self.partition = recovered.partition
        self.committed = committed
        self.keeper = Keeper(number, store, recovered.snapshot)
        self.uncommitted: list[Outgoing] = []
        self._answers: list[Answer] = []
        self._last_cut = time.monotonic()

    @property
    def replaying(self) -> bool:
        return self.partition.position < self.committed.offset

    @property
    def ahead(self) -> bool:
        """Whether there is anything to commit."""
        return self.partition.position > self.committed.offset

    def apply(self, record: Incoming) -> None:
        """Take in a record. What one below the committed offset triggers, Kafka has already."""
        fresh = record.offset >= self.committed.offset
        for number, output in enumerate(self.partition.apply(record), start=1):
            if isinstance(output, Prediction):
                topic, key = Topic.PREDICTIONS, record.key
                self._answers.append(
                    Answer(record.offset, number, output.model_dump(exclude={"kind"}))
                )
            elif isinstance(output, Event):
                topic, key = Topic.EVENTS, record.key
                if fresh:
                    log.warning("%s", output.message)
            else:
                topic, key = Topic.DEAD_LETTERS, record.key and record.key[:256]
            if fresh:
                self.uncommitted.append(Outgoing(topic, key, output.pack(), self.number))

    def settle(self, commit: Commit | None) -> None:
        """All that was taken in is committed now, so the store may have its predictions."""
        self.committed = commit or self.committed
        if self._answers:
            self.keeper.add(self._answers)
        self.uncommitted, self._answers = [], []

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
