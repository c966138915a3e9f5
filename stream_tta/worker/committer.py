"""Commits what the partitions have taken in, at once or while the next frames are answered."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor

from stream_tta.transport.log import WorkerLog
from stream_tta.worker.partition_task import PartitionTask
from stream_tta.worker.pending_commit import PendingCommit


class Committer:
    """One transaction at a time. Until it is known to have succeeded, its tasks are `ahead`."""

    def __init__(self, log: WorkerLog, on_commit: Callable[[PendingCommit], None]) -> None:
        self._log, self._on_commit = log, on_commit
        self._executor = ThreadPoolExecutor(1, "committer")
        self._sending: Future[None] | None = None
        self._sealed: dict[PartitionTask, PendingCommit] = {}

    def begin(self, tasks: Collection[PartitionTask]) -> None:
        """A `commit` must follow before the next poll, which may assign the partitions anew."""
        if self._seal(tasks):
            self._sending = self._executor.submit(self._send)

    def commit(self, tasks: Collection[PartitionTask]) -> None:
        if self._seal(tasks):
            self._send()
            self._settle()

    def _seal(self, tasks: Collection[PartitionTask]) -> bool:
        """End any transaction that has begun, and return whether there is anything for another."""
        sending, self._sending = self._sending, None
        if sending:
            sending.result()
            self._settle()
        self._sealed = {task: task.seal() for task in tasks if task.ahead}
        for task in tasks:
            if task not in self._sealed:
                task.settle(task.seal())
        return bool(self._sealed)

    def _send(self) -> None:
        records = [record for pending in self._sealed.values() for record in pending.records]
        self._log.commit(records, {task.number: one.commit for task, one in self._sealed.items()})
        for pending in self._sealed.values():
            pending.committed_at = time.time()

    def _settle(self) -> None:
        while self._sealed:
            task, pending = self._sealed.popitem()
            task.settle(pending)
            self._on_commit(pending)
