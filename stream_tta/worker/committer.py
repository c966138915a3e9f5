"""Commits the holdings' outputs and offsets, one transaction at a time, while work goes on."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from stream_tta.transport.log import WorkerLog
from stream_tta.worker.holding import Holding, Parcel


class Committer:
    def __init__(self, frames: WorkerLog) -> None:
        self._log = frames
        self._thread = ThreadPoolExecutor(1, "committer")
        self._transaction: Future[None] | None = None
        self._parcels: dict[Holding, Parcel] = {}

    def start(self, holdings: Iterable[Holding]) -> None:
        """Begin to commit all that they have taken in, once the last transaction is through."""
        self.finish()
        parcels, commits = {}, {}
        for holding in holdings:
            parcel = holding.seal()
            if parcel.commit:
                parcels[holding], commits[holding.number] = parcel, parcel.commit
            else:  # a replay, whose outputs were committed before
                holding.settle(parcel)
        if commits:
            outputs = [output for parcel in parcels.values() for output in parcel.outputs]
            # The membership is taken now: after the next poll, it may be that of a later deal.
            self._transaction = self._thread.submit(
                self._log.commit, outputs, commits, self._log.membership()
            )
            self._parcels = parcels

    def finish(self) -> None:
        """Wait for the transaction. If it fails, its holdings are left ahead of their commits."""
        transaction, parcels = self._transaction, self._parcels
        self._transaction, self._parcels = None, {}
        if transaction is not None:
            transaction.result()
        for holding, parcel in parcels.items():
            holding.settle(parcel)
