"""Joins one partition's predictions to its labels, by sensor and id, whichever comes first."""

import logging
from typing import Any, NamedTuple

from stream_tta.evaluator.totals import Series, Totals
from stream_tta.evaluator.waiting import Guess, Key, Truth, WaitingRoom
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

MAX_DOMAINS = 1000
"""Pairs of domain and severity in a partition. Any more are counted together, as "other"."""


class Match(NamedTuple):
    sensor: str
    id: str
    truth: Truth
    guess: Guess


class Join:
    def __init__(
        self, horizon: int, totals: Totals | None = None, waiting: dict[str, Any] | None = None
    ) -> None:
        self.totals = totals or Totals()
        self.waiting = WaitingRoom(horizon, waiting)
        self._clock = sum(self.totals.answered.values())
        self._series = {(s.sensor, s.domain, s.severity): s for s in self.totals.series}
        self._domains = {(s.domain, s.severity) for s in self.totals.series}

    def position(self, topic: Topic) -> int:
        return self.totals.positions.get(topic, 0)

    @property
    def labels_ahead(self) -> bool:
        return self.waiting.labels_ahead

    @property
    def predictions_ahead(self) -> bool:
        return self.waiting.predictions_ahead(self._clock)

    def feed(self, topic: Topic, record: Incoming) -> Match | None:
        """Take in a record, unless it has been taken in before."""
        if record.offset < self.position(topic):
            return None
        self.totals.positions[topic.value] = record.offset + 1
        try:
            entry = self._label(record) if topic is Topic.LABELS else self._prediction(record)
        except BadRecordError as error:
            self.totals.bad_records += 1
            if self.totals.bad_records.bit_count() == 1:  # ever more rarely
                log.warning("Skipped %s %d@%d: %s.", topic, record.partition, record.offset, error)
            return None
        match = None
        if entry and (pair := self.waiting.admit(*entry)):
            match = Match(*entry[0], *pair)
            self._score(match)
        self.totals.unmatched_labels += self.waiting.expire(self._clock)
        self.totals.waiting_labels = self.waiting.labels
        return match

    def _label(self, record: Incoming) -> tuple[Key, Truth] | None:
        label = unpack(record.value, Label, Replay)
        if isinstance(label, Replay):
            self.totals.replay = label.manifest
        if not isinstance(label, Label):
            return None
        key = (read_name("key", record.key), label.id)
        return key, Truth(self._clock, label.truth, label.domain, label.severity)

    def _prediction(self, record: Incoming) -> tuple[Key, Guess]:
        answer = unpack(record.value, Prediction)
        number = self.totals.answered.get(answer.sensor, 0)
        self.totals.answered[answer.sensor] = number + 1
        self.totals.note_time(record.timestamp)
        self._clock += 1
        guess = Guess(self._clock, number, answer.label, answer.confidence, answer.frozen_label)
        return (answer.sensor, answer.id), guess

    def _score(self, match: Match) -> None:
        sensor, _, truth, guess = match
        domain, severity = truth.domain, truth.severity
        if (domain, severity) not in self._domains and len(self._domains) >= MAX_DOMAINS:
            domain, severity = "other", 0
        self._domains.add((domain, severity))
        key = (sensor, domain, severity)
        if key not in self._series:
            self._series[key] = Series(
                sensor=sensor, domain=domain, severity=severity, first=guess.number
            )
            self.totals.series.append(self._series[key])
        self._series[key].score(guess.number, truth.truth, guess.label, guess.frozen_label)
