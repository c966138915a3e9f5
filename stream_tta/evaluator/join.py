"""Joins one partition's predictions to its labels, by sensor and id, whichever comes first."""

import logging
from typing import Any, NamedTuple

from stream_tta.evaluator.scored import Domain, Score, Scored
from stream_tta.evaluator.totals import Condition, Series, Totals
from stream_tta.evaluator.waiting import Guess, Key, Truth, WaitingRoom
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import (
    NO_DOMAIN,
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
        self,
        horizon: int,
        totals: Totals | None = None,
        waiting: dict[str, Any] | None = None,
        scored: bytes | None = None,
    ) -> None:
        self.totals = totals or Totals()
        self.waiting = WaitingRoom(horizon, waiting)
        self.scored = Scored(horizon, scored)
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
            truth, guess = pair
            score = Score(
                guess.number, guess.label, guess.frozen_label, truth.truth, self._domain(truth)
            )
            self._series_of(match.sensor, score).add(score)
            self.scored.add(entry[0], score)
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
        truth = Truth(self._clock, label.truth, label.domain, label.severity)
        if earlier := self.waiting.label_for(key):
            return key, self._amended(earlier, truth)
        if self.waiting.has_guess(key) or (place := self.scored.find(key)) is None:
            return key, truth
        old = self.scored[place]
        truth = self._amended(Truth(self._clock, old.truth, *old.domain), truth)
        self.scored[place] = new = old._replace(truth=truth.truth, domain=self._domain(truth))
        self._series_of(key[0], old).take_back(old)
        self._series_of(key[0], new).add(new)
        return None

    def _amended(self, earlier: Truth, later: Truth) -> Truth:
        """A frame's second label stands. If it names no domain, the first one's does."""
        if (later.domain, later.severity) == (NO_DOMAIN, 0):
            later = later._replace(domain=earlier.domain, severity=earlier.severity)
        if later[1:] == earlier[1:]:
            self.totals.repeated_labels += 1
        else:
            self.totals.corrected_labels += 1
        return later

    def _prediction(self, record: Incoming) -> tuple[Key, Guess]:
        answer = unpack(record.value, Prediction)
        number = self.totals.answered.get(answer.sensor, 0)
        self.totals.answered[answer.sensor] = number + 1
        self.totals.note_time(record.timestamp)
        self._clock += 1
        self._note_condition(answer)
        adapted = answer.label if answer.shadow_label is None else answer.shadow_label
        guess = Guess(self._clock, number, adapted, answer.confidence, answer.frozen_label)
        return (answer.sensor, answer.id), guess

    def _note_condition(self, answer: Prediction) -> None:
        before = self.totals.conditions.get(answer.sensor)
        self.totals.conditions[answer.sensor] = Condition(
            state=answer.state,
            drift=answer.drift,
            health=answer.health,
            rollbacks=answer.rollbacks,
            model_version=answer.model_version,
            passed_over=(before.passed_over if before else 0)
            + (answer.state in ("blank", "repeated")),
        )

    def _domain(self, truth: Truth) -> Domain:
        domain = truth.domain, truth.severity
        if domain not in self._domains and len(self._domains) >= MAX_DOMAINS:
            domain = "other", 0
        self._domains.add(domain)
        return domain

    def _series_of(self, sensor: str, score: Score) -> Series:
        domain, severity = score.domain
        key = (sensor, domain, severity)
        if key not in self._series:
            self._series[key] = Series(
                sensor=sensor, domain=domain, severity=severity, first=score.number
            )
            self.totals.series.append(self._series[key])
        return self._series[key]
