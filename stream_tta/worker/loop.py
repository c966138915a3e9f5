"""The commit loop."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.errors import FencedError, StoreError
from stream_tta.feeds.store import FeedStore
from stream_tta.snapshots.store import SnapshotStore
from stream_tta.spill_store import SpillStore
from stream_tta.transport.log import WAITING, LogError, Polled, Progress, WorkerLog
from stream_tta.worker.advice import Advice
from stream_tta.worker.committer import Committer
from stream_tta.worker.dead_letters import DeadLetterLog
from stream_tta.worker.decoder import Decoder
from stream_tta.worker.generation import Generation, SupersededError
from stream_tta.worker.memory_budget import MemoryBudget
from stream_tta.worker.partition_task import PartitionTask, Policy, State
from stream_tta.worker.past_frames import Known, StoppedError
from stream_tta.worker.pending_commit import PendingCommit
from stream_tta.worker.scheduler import Scheduler
from stream_tta.worker.sensor_cache import SensorCache
from stream_tta.worker.settings_history import Warming
from stream_tta.worker.staleness import SIGHT_BYTES
from stream_tta.worker.store_writer import Access
from stream_tta.worker.warming import Warmer

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
_TRICKLE = 20
"""A poll of no more records shows that the worker is waiting for the sensors."""
_CLOSE_SECONDS = 30
_SAVE_SECONDS = 300


class Worker(AbstractContextManager["Worker"]):
    def __init__(
        self,
        factory: SensorFactory,
        frames: WorkerLog,
        open_stores: Callable[[int], tuple[SnapshotStore, FeedStore]],
        policy: Policy,
        stop: threading.Event | None = None,
        on_commit: Callable[[PendingCommit], None] = lambda _: None,
        generation: Generation | None = None,
    ) -> None:
        self._log, self._stop = frames, stop or threading.Event()
        self._open_stores, self._factory, self._policy = open_stores, factory, policy
        self._decoder = Decoder(factory.bundle.manifest.preprocessing, factory.bit_depth)
        self._on_commit, self._dead_letters = on_commit, DeadLetterLog()
        self._committer = Committer(frames, self._committed)
        self._advice, self._step = Advice(), factory.new_step()
        self._scheduler = Scheduler(self._step, self._stop)
        budget = MemoryBudget(factory.assembly.room)
        self._new_cache = partial(SensorCache, factory, SpillStore(), budget)
        self._generation = generation or Generation(factory.settings)
        self._warmer = Warmer(factory, frames, self._new_cache, self._stop)
        self._tasks: dict[int, PartitionTask] = {}
        self._rebalancing = True
        self._leave_store_until = 0.0
        """After the store has failed us, and 0 while it is sound."""

    def warm(self, partition: int, known: Known) -> None:
        """Ahead of an upgrade, while the other workers still answer."""
        with suppress(StoppedError):
            warming = Warming(known.offset, self._policy.warm_frames)
            self._warmer.models(partition, warming, known, known.offset)

    def run(self) -> None:
        """Until it is stopped, or an upgrade has taken the pipeline past its settings."""
        try:
            with suppress(StoppedError):
                while not self._stop.is_set():
                    self.step()
        except SupersededError as error:
            log.warning("%s. This worker stands by.", error)

    def step(self) -> None:
        """Rounds, until all that has been polled is done."""
        self._round()
        while self._has_work() and not self._stop.is_set():
            self._round()

    def _has_work(self) -> bool:
        return not self._rebalancing and any(task.has_work for task in self._tasks.values())

    def _round(self) -> None:
        """It gets through any failure of the log or the stores."""
        try:
            # 1. Poll. If the partitions were assigned anew, drop those that are no longer ours.
            polled = self._log.poll(not self._has_work())
            if polled.rebalancing:
                self._rebalancing = True
                return
            if polled.assignment is not None:
                self._reassign(polled.assignment)
            # 2. Run steps, for a limited time. The partitions take turns.
            self._sort(polled)
            loaded = self._loaded()
            self._scheduler.run(loaded, partial(self._committer.begin, loaded))
            # 3. Commit outputs and offsets together. Only then may the stores see them.
            self._committer.commit(loaded)
            # 4. Restore the partitions that are new to us, and renew any claim that has gone.
            self._claim()
            # 5. Snapshot, at the committed offset and in the background. Idle sensors may leave.
            for task in self._loaded():
                task.note_progress()
                task.announce()
                task.snapshot()
                task.evict_idle()
                task.read_on(SIGHT_BYTES // len(self._tasks))
            # 6. Say if the settings do not suit the stream.
            self._advise(polled)
            self._dead_letters.say()
        except LogError as error:
            log.warning("Kafka failed (%s). Resuming from the last commit.", error)
            self._rebalancing = True
            self._log.recover()
            self._drop(lambda task: task.ahead)
            self._stop.wait(RETRY_SECONDS)

    def save_now(self) -> bool:
        """Snapshot between two steps, and wait for it. Returns whether the stores have it."""
        deadline = time.monotonic() + _SAVE_SECONDS
        return all(task.save_now(deadline) for task in self._loaded())

    def progress(self) -> Progress:
        """For any thread."""
        loaded = self._loaded()
        faults = {
            "It is replaying the log": any(task.state is State.REPLAYING for task in loaded),
            "Snapshots cannot be saved": any(t.writer.access is Access.FAILING for t in loaded),
        }
        return Progress(
            {task.number: min(task.position, task.committed.offset) for task in loaded},
            WAITING if self._rebalancing or len(loaded) < len(self._tasks) else None,
            next((fault for fault, present in faults.items() if present), None),
        )

    def snapshot_ages(self) -> dict[int, float]:
        """In seconds, and for any thread."""
        published = {task.number: task.writer.published for task in self._loaded()}
        return {number: time.time() - last.created for number, last in published.items() if last}

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Snapshot and let go. A failure may have left a step half done, which is not saved."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        for task in () if failure else self._loaded():
            if not task.save_now(deadline):
                log.warning("Partition %d has no final snapshot.", task.number)
        self._drop(lambda _: True, deadline)  # a folder has no fence against a late write
        self._dead_letters.say(at_once=True)

    def _committed(self, pending: PendingCommit) -> None:
        self._dead_letters.add(pending.refusals)
        self._advice.watch_skipping(pending.frames_skipped)
        self._on_commit(pending)

    def _loaded(self) -> list[PartitionTask]:
        return [task for task in list(self._tasks.values()) if task.state is not State.ASSIGNED]

    def _reassign(self, assignment: frozenset[int]) -> None:
        origin = self._log.origin()
        self._drop(lambda t: not (t.number in assignment and t.origin == origin and t.resume()))
        for n in sorted(assignment - self._tasks.keys()):
            stores = self._open_stores(n)
            self._tasks[n] = PartitionTask(
                n, self._log, origin, stores, self._factory, self._step, self._decoder, self._policy
            )
        self._rebalancing = False

    def _drop(self, unwanted: Callable[[PartitionTask], bool], deadline: float = 0) -> None:
        for task in filter(unwanted, list(self._tasks.values())):
            self._tasks.pop(task.number).close(deadline)

    def _sort(self, polled: Polled) -> None:
        for record in polled.records:
            if task := self._tasks.get(record.partition):
                task.inbox.add(record)
        for number in polled.positions.keys() & self._tasks.keys():
            self._tasks[number].inbox.end = polled.positions[number]

    def _claim(self) -> None:
        for task in [t for t in self._tasks.values() if t.writer.access is Access.UNCLAIMED]:
            began = time.monotonic()
            if began < self._leave_store_until or self._stop.is_set():
                return
            try:
                if task.state is State.ASSIGNED:
                    task.restore(self._new_cache, self._generation, self._warmer)
                else:
                    task.reclaim()
            except (StoreError, FencedError) as error:
                if not self._leave_store_until:
                    log.warning("Partition %d cannot be claimed yet (%s).", task.number, error)
                self._tasks[task.number] = self._tasks.pop(task.number)  # the others go first
                # A store that hangs must not take the time of the partitions that we hold.
                now = time.monotonic()
                self._leave_store_until = now + RETRY_SECONDS + min(30, 4 * (now - began))
            else:
                self._leave_store_until = 0

    def _advise(self, polled: Polled) -> None:
        loaded = self._loaded()
        keeping_up = len(polled.records) <= _TRICKLE and not self._has_work()
        # Asking Kafka can take as long as a fetch, which a worker that keeps up should not spend.
        positions = {task.number: task.position for task in loaded}
        self._advice.watch_lag(lambda: 0 if keeping_up else self._log.lag(positions))
        if keeping_up:
            waiting = {task.number: task.first_waiting().values() for task in loaded}
            self._advice.watch_waiting({n: min(own) for n, own in waiting.items() if own})
