"""Commits what the held partitions have taken in, at once or while the next frames are answered."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor

from stream_tta.transport.log import WorkerLog
from stream_tta.worker.holding import Holding, Parcel


class Committer:
    """One transaction at a time. Until it is known to have succeeded, its holdings are `ahead`."""

    def __init__(self, log: WorkerLog, told: Callable[[Parcel], None]) -> None:
        self._told = told
        self._log = log
        self._lane = ThreadPoolExecutor(1, "committer")
        self._sending: Future[None] | None = None
        self._parcels: dict[Holding, Parcel] = {}

    def begin(self, holdings: Collection[Holding]) -> None:
        """A `commit` must follow before the next poll, which may deal the partitions anew."""
        if send := self._seal(holdings):
            self._sending = self._lane.submit(send)

    def commit(self, holdings: Collection[Holding]) -> None:
        if send := self._seal(holdings):
            send()
            self._settle()

    def _seal(self, holdings: Collection[Holding]) -> Callable[[], None] | None:
        sending, self._sending = self._sending, None
        if sending:
            sending.result()
            self._settle()
        self._parcels = {holding: holding.seal() for holding in holdings if holding.ahead}
        for holding in holdings:
            if holding not in self._parcels:
                holding.settle(holding.seal())
        if not self._parcels:
            return None
        records = [record for parcel in self._parcels.values() for record in parcel.records]
        commits = {holding.number: parcel.commit for holding, parcel in self._parcels.items()}

        def send() -> None:
            self._log.commit(records, commits)
            for parcel in self._parcels.values():
                parcel.committed_at = time.time()

        return send

    def _settle(self) -> None:
        while self._parcels:
            holding, parcel = self._parcels.popitem()
            holding.settle(parcel)
            self._told(parcel)
