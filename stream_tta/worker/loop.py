"""The commit loop.

A partition is in one of four states. It is *unowned* until the group deals it to us; *waiting*,
in `_waiting`, until its snapshot is loaded; and then a `Holding`, which is *replaying* below the
committed offset and *current* from there on. A holding whose commit is in doubt is dropped.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Self

from stream_tta.errors import StoreError, UsageError
from stream_tta.snapshots.store import FencedError, PartitionStore
from stream_tta.transport.log import (
    WAITING,
    Commit,
    Footing,
    LogError,
    Outgoing,
    Polled,
    Topic,
    WorkerLog,
)
from stream_tta.transport.records import Event
from stream_tta.worker.bulletin import Bulletin
from stream_tta.worker.committer import Committer
from stream_tta.worker.decoder import Decoder
from stream_tta.worker.engine import Engine
from stream_tta.worker.holding import Holding, Parcel
from stream_tta.worker.recovery import recover

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 1
"""Answers wait no longer for the rest of their poll. Batches are not cut by it."""
_COMMIT_RECORDS = 2500
"""Enough that a transaction's round trips are a small part of its cost."""
_TRICKLE = 20
"""A poll of no more records shows that the worker is waiting for the sensors."""
_RETRY_SECONDS = 1
_CLOSE_SECONDS = 30
_RETUNE_SECONDS = 300


class Worker:
    def __init__(
        self,
        engine: Engine,
        frames: WorkerLog,
        open_store: Callable[[int], PartitionStore],
        *,
        snapshot_interval: float,
        idle_timeout: float = math.inf,
        start_afresh: bool = False,
        thumbnails: bool = True,
        stop: threading.Event | None = None,
        on_commit: Callable[[Parcel], None] = lambda _: None,
    ) -> None:
        self._engine = engine
        self._log = frames
        self._open_store = open_store
        self._decoder = Decoder(engine.fit)
        self._committer = Committer(frames, on_commit)
        self._thumbnails = thumbnails
        self._dealt = False
        self._snapshot_interval = snapshot_interval
        self._idle_timeout = idle_timeout
        self._start_afresh = start_afresh
        self._stop = stop or threading.Event()
        self._held: dict[int, Holding] = {}
        self._waiting: set[int] = set()
        self._leave_store_until = 0.0
        """After the store has failed us, and 0 while it is sound."""

    def run(self) -> None:
        """Work until stopped, through any failure of the log or the store."""
        while not self._stop.is_set():
            try:
                self.step()
            except LogError as error:
                log.warning("Kafka failed (%s). Resuming from the last commit.", error)
                self._dealt = False
                self._log.recover()
                for holding in [h for h in self._held.values() if h.ahead]:
                    self._release(holding)
                self._stop.wait(_RETRY_SECONDS)

    def step(self) -> None:
        # 1. Poll. If the partitions were dealt anew, let go of those that are no longer ours.
        polled = self._log.poll()
        if polled.dealing:
            self._dealt = False
            return
        if polled.assignment is not None:
            self._reassign(polled.assignment)
        # 2. Compute. In a long poll, earlier answers are committed meanwhile.
        self._compute(polled)
        # 3. Commit outputs and offsets together. Only then may the store see them.
        self._commit()
        # 4. Snapshot, at the committed offset and in the background. Saved sensors may leave.
        for holding in self._held.values():
            holding.snapshot(self._snapshot_interval)
            holding.retire_idle(self._idle_timeout)
        # 5. Claim the partitions that wait, and those whose claim has gone.
        self._claim()
        # 6. Say if the settings do not suit the stream.
        self._advise(polled)

    def save_now(self) -> bool:
        """Snapshot between two steps, and wait for it. Returns whether the stores have it."""
        deadline = time.monotonic() + _RETUNE_SECONDS
        return all(holding.save_now(deadline) for holding in self._held.values())

    def footing(self) -> Footing:
        """For any thread."""
        held = self._held.copy()
        faults = {
            "It is replaying the log": any(one.replaying for one in held.values()),
            "Snapshots cannot be saved": any(one.keeper.failing for one in held.values()),
        }
        return Footing(
            {n: min(one.partition.position, one.committed.offset) for n, one in held.items()},
            None if self._dealt and not self._waiting else WAITING,
            next((fault for fault, present in faults.items() if present), None),
        )

    def snapshot_ages(self) -> dict[int, float]:
        """In seconds, and for any thread."""
        published = {number: one.keeper.published for number, one in self._held.copy().items()}
        return {number: time.time() - last.created for number, last in published.items() if last}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Snapshot and let go. A failure may have left a step half done, which is not saved."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        for holding in list(self._held.values()):
            if failure is None and not holding.save_now(deadline):
                log.warning("Partition %d has no final snapshot.", holding.number)
            self._release(holding)

    def _compute(self, polled: Polled) -> None:
        began, taken = time.monotonic(), 0
        for record, reading in self._decoder.ahead(polled.records):
            if self._stop.is_set():
                return
            if taken >= _COMMIT_RECORDS or time.monotonic() - began > _COMMIT_SECONDS:
                self._committer.begin(self._held.values())
                began, taken = time.monotonic(), 0
            if holding := self._advance(record.partition, record.offset):
                holding.apply(record, reading)
            taken += 1
        for number, position in polled.positions.items():
            self._advance(number, position)

    def _advance(self, number: int, offset: int) -> Holding | None:
        """Move a partition up to an offset, unless we have let it go or are asked to stop."""
        holding = self._held.get(number)
        if holding is None or self._stop.is_set():
            return None
        partition = holding.partition
        if partition.outdated and offset >= holding.committed.offset:
            # The replay is over, and so is its recipe. A later replay must find the new one, so
            # nothing is answered until that is saved.
            partition.position = max(partition.position, holding.committed.offset)
            self._commit()
            partition.retune()
            if not holding.save_now(time.monotonic() + _RETUNE_SECONDS):
                self._log.pause(number)
                self._release(holding)
                self._waiting.add(number)
                self._leave_store_until = time.monotonic() + _RETRY_SECONDS
                return None
        partition.position = offset
        return holding

    def _commit(self) -> None:
        self._committer.commit(self._held.values())

    def _advise(self, polled: Polled) -> None:
        advice, held = self._engine.advice, {n: h.partition for n, h in self._held.items()}
        keeping_up = len(polled.records) <= _TRICKLE
        # Asking Kafka can take as long as a fetch, which a worker that keeps up should not spend.
        positions = {number: partition.position for number, partition in held.items()}
        advice.watch_lag(lambda: 0 if keeping_up else self._log.lag(positions))
        if keeping_up:
            waiting = {n: part.sensors.first_waiting().values() for n, part in held.items()}
            advice.watch_waiting({n: min(offsets) for n, offsets in waiting.items() if offsets})

    def _reassign(self, assignment: frozenset[int]) -> None:
        """Keep the state of each partition that is still ours and that nobody has moved on."""
        for number, holding in list(self._held.items()):
            kept = number in assignment and self._log.committed(number) == holding.committed
            if kept and holding.partition.position >= self._log.earliest(number):
                self._log.seek(number, holding.partition.position)
            else:
                self._release(holding)
        self._waiting, self._dealt = set(assignment) - set(self._held), True

    def _claim(self) -> None:
        fenced = {number for number, holding in self._held.items() if holding.keeper.fenced}
        for number in sorted(self._waiting | fenced):
            began = time.monotonic()
            if began < self._leave_store_until or self._stop.is_set():
                return
            try:
                (self._reclaim if number in fenced else self._take_up)(number)
            except (StoreError, FencedError) as error:
                if not self._leave_store_until:
                    log.warning("Partition %d cannot be claimed yet (%s).", number, error)
                # A store that hangs must not take the time of the partitions that we hold.
                now = time.monotonic()
                self._leave_store_until = now + _RETRY_SECONDS + min(30, 4 * (now - began))
            else:
                self._leave_store_until = 0

    def _take_up(self, number: int) -> None:
        store = self._open_store(number)
        committed, earliest = self._log.committed(number), self._log.earliest(number)
        store.claim()
        try:
            found = recover(
                number, self._engine, store, committed, earliest, start_afresh=self._start_afresh
            )
        except UsageError:
            self._prove_ownership(number, committed, [])  # or it is our offset that is stale
            raise
        self._prove_ownership(number, committed, found.events)
        if found.stale_store:
            store.forget_predictions()
            store.forget_snapshots()
        start, end = found.partition.position, committed.offset
        self._log.seek(number, start)
        bulletin = Bulletin(self._engine.bundle.manifest.classes, thumbnails=self._thumbnails)
        self._held[number] = Holding(number, store, found, committed, bulletin)
        self._held[number].snapshot(self._snapshot_interval)  # a new partition's settings
        self._waiting.remove(number)
        if end:
            log.info("Partition %d resumes at offset %d, of %d committed.", number, start, end)

    def _reclaim(self, number: int) -> None:
        """After the store lost its data, or a worker that had lost the partition claimed it."""
        holding = self._held[number]
        holding.store.claim()
        self._prove_ownership(number, holding.committed, [])
        holding.keeper.unfence()
        log.warning("Partition %d had lost its claim, and is being saved again in full.", number)

    def _prove_ownership(self, number: int, committed: Commit, events: Sequence[Event]) -> None:
        """Commit the offset again, which the log lets only the owner do.

        Anyone can claim a store, but writes only after this. So a worker that has lost the
        partition writes nothing, and whoever takes the partition next claims it later than we did.
        """
        records = [Outgoing(Topic.EVENTS, None, event.pack(), number) for event in events]
        self._log.commit(records, {number: committed})
        for event in events:
            log.warning("Partition %d: %s", number, event.message)

    def _release(self, holding: Holding) -> None:
        holding.close()
        del self._held[holding.number]
