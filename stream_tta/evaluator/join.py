"""Joins one partition's predictions to its labels, by sensor and id, whichever comes first."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from stream_tta.evaluator.alerts import USUAL_LIMIT
from stream_tta.evaluator.history import RETIRED
from stream_tta.evaluator.replay_manifest import check_manifest
from stream_tta.evaluator.scored import Domain, Score, Scored, stepped, stepped_weight
from stream_tta.evaluator.sums import count_diagnosis
from stream_tta.evaluator.totals import (
    BundleTotals,
    ByClass,
    Latest,
    Series,
    Timeline,
    Totals,
)
from stream_tta.evaluator.waiting import Guess, Key, Truth, WaitingRoom
from stream_tta.prediction import Prediction, adapted_label
from stream_tta.transport import records
from stream_tta.transport.log import FRAME_HEADER, Incoming, Topic
from stream_tta.transport.records import BadRecordError, Label, Replay, RetireEvent, Skip

log = logging.getLogger(__name__)

MAX_DOMAINS = 1000
"""Pairs of domain and severity in a partition. Any more are counted together, as "other"."""
MAX_BUNDLES = 1000
"""Any more count only for the whole."""
_CHECK_FRAMES = 25
"""A sensor's alerts are checked once in so many of its answers."""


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
        history: bytes | None = None,
    ) -> None:
        self.totals = (totals or Totals()).with_history(history)
        self.error_limit: float = USUAL_LIMIT
        self.waiting = WaitingRoom(horizon, waiting)
        self.scored = Scored(horizon, scored)
        self.history = self.totals.history
        self._clock = sum(self.totals.answered.values())
        self._series = {(s.sensor, s.domain, s.severity): s for s in self.totals.series}
        self._domains = {(s.domain, s.severity) for s in self.totals.series}

    def position(self, topic: Topic) -> int:
        return self.totals.positions.get(topic, 0)

    def feed(self, topic: Topic, record: Incoming) -> Match | None:
        """Take in a record, unless it has been taken in before."""
        if record.offset < self.position(topic):
            return None
        self.totals.positions[topic.value] = record.offset + 1
        try:
            match = _READERS[topic](self, record)
        except BadRecordError as error:
            self.totals.bad_records += 1
            if self.totals.bad_records.bit_count() == 1:  # ever more rarely
                log.warning("Skipped %s %d@%d: %s.", topic, record.partition, record.offset, error)
            return None
        self.totals.unmatched_labels += self.waiting.expire(self._clock)
        self.totals.waiting_labels = self.waiting.labels
        return match

    def _label(self, record: Incoming) -> Match | None:
        label = records.unpack(record.value, Label, Replay, Skip)
        if isinstance(label, Replay):
            check_manifest(label.manifest)
            self.totals.replay = label.manifest
        if isinstance(label, Skip):
            self._skip(records.read_name("key", record.key), label)
        if not isinstance(label, Label):
            return None
        key = (records.read_name("key", record.key), label.id)
        truth = Truth(self._clock, label.truth, label.domain, label.severity, label.window)
        if label.time is not None and self.waiting.time_of(key) not in (None, label.time):
            self.totals.unmatched_labels += 1  # a later frame has taken its id
            return None
        if label.stands_for:
            truth = truth._replace(weight=stepped_weight(label.stands_for))
        if earlier := self.waiting.label_for(key):
            truth = _amended(earlier, truth)
            self._count_second_label(earlier, truth, 1)
        elif not self.waiting.has_guess(key) and (place := self._find_scored(key)) is not None:
            earlier = self._truth_at(place)
            truth = _amended(earlier, truth)
            self._count_second_label(earlier, truth, 1)
            self._rescore(key, place, truth)
            if not label.late:
                self.waiting.note_replaced(key, earlier)
            return None
        if (match := self._admit(key, truth, late=label.late)) and label.late:
            labels = sum(one.frames for one in self.history.sensors.get(key[0], ()))
            if labels % max(1, labels // _CHECK_FRAMES) == 0:  # ever more rarely
                self._check(key[0])
        return match

    def _check(self, sensor: str) -> None:
        own = self.history.sensors.get(sensor, [])
        self.totals.alerts.check_answers(sensor, own, self.totals.vitals[sensor], self.error_limit)

    def _event(self, record: Incoming) -> None:
        if (event := records.unpack(record.value, RetireEvent)).event == "retire":
            self._retire(self.totals.departures.announce(event), record)

    def _retire(self, sensors: Iterable[str], cause: Incoming) -> None:
        for sensor in sensors:
            for key in [key for key in self._series if key[0] == sensor]:
                own = self._series.pop(key)
                self._series_of(RETIRED, key[1:], own.first).absorb(own)
            self.totals.series = list(self._series.values())
            self.totals.alerts.retire(sensor, cause.timestamp)
            self.totals.retire(sensor)
            for part in (self.waiting, self.scored, self.history):
                part.forget(sensor)

    def _skip(self, sensor: str, skip: Skip) -> None:
        counts = self.totals.skipped.setdefault(sensor, {})
        counts[skip.reason] = counts.get(skip.reason, 0) + 1
        if skip.reason != "damaged":
            return
        vitals, alerts = self.totals.vitals_of(sensor), self.totals.alerts
        time = vitals.time if skip.time is None else skip.time
        if skip.position is not None and skip.position != vitals.damaged_position + 1:
            vitals.damaged = 0  # the frames between were read, whether or not they are answered yet
            alerts.check_readable(sensor, vitals, time)
        vitals.damaged += 1
        vitals.damaged_position, vitals.damaged_time = skip.position or 0, skip.time or 0
        alerts.check_readable(sensor, vitals, time)

    def _prediction(self, record: Incoming) -> Match | None:
        answer, departures = records.unpack(record.value, Prediction), self.totals.departures
        if not (offset := dict(record.headers).get(FRAME_HEADER) or b"").isdigit():
            return self._count(answer, record)
        self._retire(departures.before(int(offset)), record)
        match = self._count(answer, record)
        self._retire(departures.after(int(offset)), record)
        return match

    def _bundle(self, fingerprint: str | None, sent: int) -> int:
        bundles = self.totals.bundles
        for number in reversed(range(len(bundles))):
            if bundles[number].fingerprint == fingerprint:
                return number
        if fingerprint is None or len(bundles) >= MAX_BUNDLES:
            return -1
        bundles.append(BundleTotals(fingerprint=fingerprint, since=sent))
        return len(bundles) - 1

    def _count(self, answer: Prediction, record: Incoming) -> Match | None:
        key, number = (answer.sensor, answer.id), self.totals.answered.get(answer.sensor, 0)
        self.totals.answered[answer.sensor] = number + 1
        if answer.sensor not in self.totals.classes:
            self.totals.classes[answer.sensor] = ByClass(since=number)
        self.totals.note_time(record.timestamp)
        self._clock += 1
        first = self.waiting.take_replaced(key)
        if first and (place := self.scored.find(key)) is not None:
            # The id is in use again, so what passed for a correction was this frame's own label.
            second = self._truth_at(place)
            self._count_second_label(first, second, -1)
            self._rescore(key, place, first)
            self._admit(key, second, late=True)
        adapted = adapted_label(answer)
        self._note_latest(answer, adapted)
        answers = adapted, answer.confidence, answer.frozen_label, answer.time, answer.drift
        risks = map(stepped, (answer.risk, answer.frozen_risk, answer.risk_margin))
        bundle = self._bundle(answer.bundle, record.timestamp)
        guess = Guess._make((self._clock, number, *answers, *risks, answer.diagnosis, bundle))
        vitals, alerts = self.totals.vitals_of(answer.sensor), self.totals.alerts
        was_damaged = vitals.damaged
        vitals.note_answer(answer.time)
        vitals.onset = vitals.onset or (answer.id if answer.diagnosis else None)
        self.history.add_answer(unscored := _score(guess), answer, record.timestamp)
        if bundle >= 0:
            (own := self.totals.bundles[bundle]).answered += 1
            own.evidence.add_answer(unscored)
            own.evidence.calibrated += answer.calibrated
        match = self._admit(key, guess)
        if was_damaged:
            alerts.check_readable(answer.sensor, vitals, answer.time)
        if (number + 1) % _CHECK_FRAMES == 0:
            self._check(answer.sensor)
        self.totals.error_limit = self.error_limit
        return match

    def _admit(self, key: Key, record: Truth | Guess, *, late: bool = False) -> Match | None:
        if not (pair := self.waiting.admit(key, record, late=late)):
            return None
        truth, guess = pair
        if truth.window and key[0] not in self.totals.timelines:
            self.totals.timelines[key[0]] = Timeline(length=truth.window)
        timeline = self.totals.timelines.get(key[0])
        number = timeline.number_at(guess.time) if timeline else guess.number
        score = self._with_truth(_score(guess)._replace(number=number), truth)
        if timeline:
            timeline.add(score, guess.drift)
        (series := self._series_of(key[0], score.domain, score.number)).add(score)
        count_diagnosis(series.evidence.diagnoses, guess.diagnosis)
        self.totals.count_label(key[0], score, 1)
        self.scored.add(key, score)
        self.history.add_score(key[0], score)
        return Match(*key, truth, guess)

    def _with_truth(self, score: Score, truth: Truth) -> Score:
        weight, domain = truth.weight or 1, self._domain(truth)
        return score._replace(
            truth=truth.truth, domain=domain, weight=weight, drawn=bool(truth.weight)
        )

    def _find_scored(self, key: Key) -> int | None:
        return self.scored.find(key) if key[0] in self.totals.answered else None

    def _truth_at(self, place: int) -> Truth:
        score = self.scored[place]
        return Truth(self._clock, score.truth, *score.domain, weight=score.drawn * score.weight)

    def _rescore(self, key: Key, place: int, truth: Truth) -> None:
        old = self.scored[place]
        new = self._with_truth(old, truth)
        self.scored[place] = new
        self._series_of(key[0], old.domain, old.number).take_back(old)
        self._series_of(key[0], new.domain, new.number).add(new)
        if timeline := self.totals.timelines.get(key[0]):
            timeline.amend(old, new)
        self.totals.count_label(key[0], old, -1)
        self.totals.count_label(key[0], new, 1)
        if old.place >= 0 or not timeline:
            place = old.number if old.place < 0 else old.place
        else:
            place = self.history.place_at(key[0], timeline.time_of(old.number))
        self.history.amend(key[0], place, old, new)

    def _count_second_label(self, earlier: Truth, later: Truth, times: int) -> None:
        if later[1:4] == earlier[1:4]:
            self.totals.repeated_labels = max(0, self.totals.repeated_labels + times)
        else:
            self.totals.corrected_labels = max(0, self.totals.corrected_labels + times)

    def _note_latest(self, answer: Prediction, adapted: int) -> None:
        before = self.totals.conditions.get(answer.sensor) or Latest()
        compared = answer.frozen_label is not None
        self.totals.conditions[answer.sensor] = Latest(
            **vars(answer),
            passed_over=before.passed_over + (answer.state in ("blank", "repeated")),
            compared=before.compared + compared,
            changed=before.changed + (compared and adapted != answer.frozen_label),
        )

    def _domain(self, truth: Truth) -> Domain:
        domain = truth.domain, truth.severity
        if domain not in self._domains and len(self._domains) >= MAX_DOMAINS:
            domain = "other", 0
        self._domains.add(domain)
        return domain

    def _series_of(self, sensor: str, domain: Domain, first: int) -> Series:
        key = (sensor, *domain)
        if key not in self._series:
            self._series[key] = Series(sensor=sensor, domain=key[1], severity=key[2], first=first)
            self.totals.series.append(self._series[key])
        return self._series[key]


_READERS: dict[Topic, Callable[[Join, Incoming], Match | None]] = {
    Topic.LABELS: Join._label,
    Topic.EVENTS: Join._event,
    Topic.PREDICTIONS: Join._prediction,
}


def _score(guess: Guess) -> Score:
    """With no truth yet."""
    answers = guess.number, guess.label, guess.frozen_label, 0, (records.NO_DOMAIN, 0)
    return Score(
        *answers, guess.number, guess.risk, guess.frozen_risk, guess.margin, 1, guess.bundle
    )


def _amended(earlier: Truth, later: Truth) -> Truth:
    """A frame's second label stands. Where it has no domain or weight, the first one's does."""
    if (later.domain, later.severity) == (records.NO_DOMAIN, 0):
        later = later._replace(domain=earlier.domain, severity=earlier.severity)
    return later._replace(
        window=later.window or earlier.window, weight=later.weight or earlier.weight
    )
