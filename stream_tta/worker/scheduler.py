"""Fills the steps: with at most one frame of each sensor, and each partition's in their order."""

import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait

from stream_tta.adaptation.step import Step
from stream_tta.worker.partition_task import PartitionTask

ROUND_SECONDS = 0.5
"""Of work between two polls, and so between two commits. It has no part in making batches."""
TURN_SECONDS = 0.02
COMMIT_RECORDS = 2500
"""Enough that a transaction's round trips are a small part of its cost."""
_DECODED_AHEAD = 256
_DOZE_SECONDS = 0.01


class Scheduler:
    """The turn goes to the partition that has had least time, and first to one that had none.

    One is passed over while its next sensor is in the step already, or waits for an update.
    """

    def __init__(self, step: Step, stop: threading.Event) -> None:
        self._step, self._stop = step, stop
        self._spent: dict[PartitionTask, float] = {}
        """Seconds, by the tasks that have work."""

    def run(self, tasks: Collection[PartitionTask], begin_commit: Callable[[], None]) -> None:
        """For a limited time. When it returns, or begins a commit, no frame is half answered."""
        least = min(self._spent.values(), default=0)
        self._spent = spent = {
            t: max(0, self._spent.get(t, 0) - least) for t in tasks if t.has_work
        }
        deadline, taken = time.monotonic() + ROUND_SECONDS, 0
        while task := self._next():
            began = time.monotonic()
            while not self._stop.is_set():
                if taken >= COMMIT_RECORDS:
                    self._step.run()
                    begin_commit()
                    taken = 0
                task.take_next(_DECODED_AHEAD // len(spent))
                taken += 1
                if not task.ready or time.monotonic() - began > TURN_SECONDS:
                    break
            spent[task] += time.monotonic() - began
            if self._stop.is_set() or time.monotonic() > deadline:
                break
        self._step.run()
        for task in tasks:
            if not task.inbox.records:
                spent.pop(task, None)
                task.move_to(task.inbox.end)

    def _next(self) -> PartitionTask | None:
        """If none can go on, the step runs as it is. If that frees none, it waits a little."""
        if not (ready := self._ready()):
            self._step.run()
            if not (ready := self._ready()) and (stuck := [t for t in self._spent if t.has_work]):
                awaited = [task.awaited or Future() for task in stuck]
                wait(awaited, _DOZE_SECONDS, FIRST_COMPLETED)
                ready = self._ready()
        return min(ready, key=self._spent.__getitem__, default=None)

    def _ready(self) -> list[PartitionTask]:
        return [task for task in self._spent if task.ready]
