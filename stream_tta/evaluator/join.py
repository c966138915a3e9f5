"""Joins one partition's predictions to its labels, by sensor and id, whichever comes first."""

import logging
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

from stream_tta.evaluator.totals import Series, Totals
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import (
    BadRecordError,
    Label,
    Prediction,
    Replay,
    read_name,
    unpack,
)

log = logging.getLogger(__name__)

LEAD = 5000
"""How many labels may wait before they count as running ahead."""


class Truth(NamedTuple):
    since: int
    """The partition's count of predictions when this came: the clock of the horizon."""
    truth: int
    domain: str
    severity: float


class Guess(NamedTuple):
    since: int
    number: int
    """Among the sensor's predictions."""
    label: int
    confidence: float
    frozen_label: int | None


class Match(NamedTuple):
    sensor: str
    id: str
    truth: Truth
    guess: Guess


Waiting = Sequence[Sequence[Sequence[Any]]]
"""The unmatched labels and predictions, as plain rows."""


class Join:
    """A record waits for its partner until `horizon` more predictions have come."""

    def __init__(
        self, horizon: int, totals: Totals | None = None, waiting: Waiting = ((), ())
    ) -> None:
        self._horizon = horizon
        self.totals = totals or Totals()
        self._clock = sum(self.totals.answered.values())
        self._series = {(s.sensor, s.domain, s.severity): s for s in self.totals.series}
        self._truths = OrderedDict(((s, i), Truth(*row)) for s, i, *row in waiting[0])
        self._guesses = OrderedDict(((s, i), Guess(*row)) for s, i, *row in waiting[1])

    def waiting(self) -> Waiting:
        return [
            [(*key, *row) for key, row in side.items()] for side in (self._truths, self._guesses)
        ]

    def position(self, topic: Topic) -> int:
        return self.totals.positions.get(topic, 0)

    @property
    def labels_ahead(self) -> bool:
        """Whether to stop reading labels. A prediction that lacks its label lets more in."""
        return len(self._truths) >= (
            self._horizon // 2 if self._guesses else min(LEAD, self._horizon // 2)
        )

    def feed(self, topic: Topic, record: Incoming) -> Match | None:
        """Take in a record, unless it has been taken in before."""
        if record.offset < self.position(topic):
            return None
        self.totals.positions[topic.value] = record.offset + 1
        try:
            key = self._label(record) if topic is Topic.LABELS else self._prediction(record)
        except BadRecordError as error:
            self.totals.bad_records += 1
            if self.totals.bad_records.bit_count() == 1:  # ever more rarely
                log.warning("Skipped %s %d@%d: %s.", topic, record.partition, record.offset, error)
            return None
        match = None
        if key is not None and key in self._truths and key in self._guesses:
            match = Match(*key, self._truths.pop(key), self._guesses.pop(key))
            self._score(match)
        self.totals.unmatched_labels += self._expire(self._truths)
        self._expire(self._guesses)
        self.totals.waiting_labels = len(self._truths)
        return match

    def _label(self, record: Incoming) -> tuple[str, str] | None:
        label = unpack(record.value, Label, Replay)
        if isinstance(label, Replay):
            self.totals.replay = label.manifest
        if not isinstance(label, Label):
            return None
        key = (read_name("key", record.key), label.id)
        self._truths[key] = Truth(self._clock, label.truth, label.domain, label.severity)
        self._truths.move_to_end(key)
        return key

    def _prediction(self, record: Incoming) -> tuple[str, str]:
        answer = unpack(record.value, Prediction)
        key = (answer.sensor, answer.id)
        number = self.totals.answered.get(answer.sensor, 0)
        self.totals.answered[answer.sensor] = number + 1
        self.totals.note_time(record.timestamp)
        self._clock += 1
        self._guesses[key] = Guess(
            self._clock, number, answer.label, answer.confidence, answer.frozen_label
        )
        self._guesses.move_to_end(key)
        return key

    def _score(self, match: Match) -> None:
        sensor, _, truth, guess = match
        key = (sensor, truth.domain, truth.severity)
        if key not in self._series:
            self._series[key] = Series(
                sensor=sensor, domain=truth.domain, severity=truth.severity, first=guess.number
            )
            self.totals.series.append(self._series[key])
        self._series[key].score(guess.number, truth.truth, guess.label, guess.frozen_label)

    def _expire(self, side: OrderedDict[tuple[str, str], Any]) -> int:
        before = len(side)
        while side and self._clock - next(iter(side.values())).since > self._horizon:
            side.popitem(last=False)
        return before - len(side)
