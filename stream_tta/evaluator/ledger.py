"""The joins of the partitions that one evaluator holds, kept in step with Redis."""

import asyncio
import logging
from collections.abc import Sequence, Set

from stream_tta.errors import StoreError
from stream_tta.evaluator.alerts import USUAL_LIMIT, AlertLog
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.store import TotalsStore
from stream_tta.evaluator.totals import Totals
from stream_tta.transport.log import WAITING, Incoming, Progress, Topic

log = logging.getLogger(__name__)

TOPICS = (Topic.LABELS, Topic.PREDICTIONS)
"""Those that an evaluator needs. The events only tell it of retired sensors."""


class Ledger:
    """It lives on the event loop. Only the calls to Redis leave it."""

    def __init__(
        self,
        store: TotalsStore,
        horizon: int,
        error_limit: float = USUAL_LIMIT,
        topics: Sequence[Topic] = TOPICS,
    ) -> None:
        self.topics = topics
        self._store, self._horizon, self._error_limit = store, horizon, error_limit
        self._saved_alerts: dict[int, int] = {}
        self._assigned: Set[int] = frozenset()
        self._joined = False
        self.fetched: dict[int, int] = {}
        """Where the predictions had run dry, which is past a transaction's marker."""
        self._joins: dict[int, Join] = {}
        self._failing = False

    def assign(self, partitions: Set[int]) -> None:
        """A join that we keep is still a true account of the log, whatever others have done."""
        if partitions != self._assigned:
            log.info("Holding partitions: %s.", ", ".join(map(str, sorted(partitions))) or "none")
        self._assigned, self._joined = partitions, True
        self._joins = {number: join for number, join in self._joins.items() if number in partitions}

    @property
    def totals(self) -> dict[int, Totals]:
        return {number: join.totals for number, join in self._joins.items()}

    def saved_alerts(self) -> dict[int, tuple[AlertLog, int]]:
        """Each partition's, and how many of them Redis has."""
        return {n: (totals.alerts, self._saved_alerts[n]) for n, totals in self.totals.items()}

    def progress(self) -> Progress:
        """For any thread."""
        positions = {
            number: max(join.position(Topic.PREDICTIONS), self.fetched.get(number, 0))
            for number, join in self._joins.copy().items()
        }
        return Progress(
            positions,
            None if self._joined and positions.keys() == self._assigned else WAITING,
            "The totals cannot be saved" if self._failing else None,
        )

    def wanted_from(self, topic: Topic, partition: int) -> int | None:
        """The offset to read next, or None if nothing should be read for now."""
        join = self._joins.get(partition)
        if join is None or (topic is Topic.LABELS and join.waiting.labels_ahead):
            return None
        return join.position(topic)

    def feed(self, topic: Topic, record: Incoming) -> None:
        if join := self._joins.get(record.partition):
            join.feed(topic, record)

    async def synchronise(self) -> None:
        """Load the joins that are new to us, and save those that Redis lacks or has stale."""
        try:
            for number in sorted(self._assigned):
                await (self._save(number) if number in self._joins else self._load(number))
        except StoreError as error:
            if not self._failing:
                log.warning("Totals cannot be saved or loaded (%s). Trying again.", error)
            self._failing = True
        else:
            if self._failing:
                log.warning("Totals are being saved again.")
            self._failing = False

    async def _load(self, number: int) -> None:
        join = await asyncio.to_thread(self._store.load, number, self._horizon)
        if number in self._assigned:
            join.error_limit = self._error_limit
            self._joins[number], self._saved_alerts[number] = join, join.totals.alerts.count

    async def _save(self, number: int) -> None:
        join = self._joins[number]
        if not await asyncio.to_thread(self._store.is_current, number, join):
            alerts = join.totals.alerts.count
            await asyncio.to_thread(self._store.save, number, self._store.pack(join))
            self._saved_alerts[number] = alerts
