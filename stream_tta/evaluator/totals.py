"""What one partition has counted."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from stream_tta.evaluator.alerts import AlertLog
from stream_tta.evaluator.departures import Departures
from stream_tta.evaluator.history import BUCKET_FRAMES, RETIRED, VERSION, History, Interval
from stream_tta.evaluator.scored import Score
from stream_tta.evaluator.sums import Counts, DriftCounts, Evidence
from stream_tta.evaluator.vitals import Vitals
from stream_tta.settings import MAX_WINDOWS
from stream_tta.transport.records import CLEAN

ROLLING_BUCKETS = 5
MAX_CLASSES = 5000
"""Of one sensor's labels. Any more count only for the whole."""


class Series(BaseModel):
    """One sensor in one domain at one severity."""

    sensor: str
    domain: str
    severity: float
    first: int
    """The number of its earliest frame among the sensor's, which puts the domains in order."""
    cumulative: Counts = Counts()
    windows: dict[int, Counts] = {}
    """The latest few buckets, by number, under the name that they were released with."""
    evidence: Evidence = Evidence()
    """What was estimated of these frames without their labels."""

    def add(self, score: Score) -> None:
        self.evidence.add_answer(score, score.weight)
        self.first = min(self.first, score.number)
        self.cumulative.count(score, 1)
        self.windows.setdefault(score.number // BUCKET_FRAMES, Counts()).count(score, 1)
        if len(self.windows) > ROLLING_BUCKETS:
            del self.windows[min(self.windows)]

    def take_back(self, score: Score) -> None:
        self.cumulative.count(score, -1)
        self.evidence.add_answer(score, -score.weight)
        # An emptied bucket stays, or an older one could come back with part of its frames.
        if bucket := self.windows.get(score.number // BUCKET_FRAMES):
            bucket.count(score, -1)

    def absorb(self, other: "Series") -> None:
        """All but its latest buckets."""
        self.first = min(self.first, other.first)
        self.cumulative = Counts.pooled([self.cumulative, other.cumulative])
        self.evidence = Evidence.pooled([self.evidence, other.evidence])


class ByClass(BaseModel):
    """One sensor's labelled frames, by their true class."""

    since: int = 0
    """The sensor's first frame that counts. An earlier release counted none by class."""
    counts: dict[int, Counts] = {}

    def count(self, score: Score, times: int) -> None:
        has_room = score.truth in self.counts or len(self.counts) < MAX_CLASSES
        if has_room and score.place >= self.since:
            self.counts.setdefault(score.truth, Counts()).count(score, times)

    @classmethod
    def pooled(cls, parts: Iterable["ByClass"]) -> "ByClass":
        found = defaultdict(list)
        for truth, counts in (item for one in parts for item in one.counts.items()):
            found[truth].append(counts)
        pooled = {t: own[0] if len(own) == 1 else Counts.pooled(own) for t, own in found.items()}
        return cls.model_construct(counts=pooled)


class BundleTotals(BaseModel):
    """What one bundle has answered, over all sensors."""

    fingerprint: str
    since: int
    """When its first prediction was sent."""
    answered: int = 0
    evidence: Evidence = Evidence()
    domains: dict[str, Counts] = {}
    """By severity and name, with a space between."""

    def count(self, score: Score, times: int) -> None:
        key = "{1} {0}".format(*score.domain)
        self.domains.setdefault(key, Counts()).count(score, times)


@dataclass(slots=True)
class TimeWindow(DriftCounts):
    touched: int = 0
    """Frames under any effect, however faint."""
    degraded: int = 0
    """Frames of severity 1 or more."""

    def count(self, score: Score, times: int) -> None:
        Counts.count(self, score, times)
        self.touched += times * (score.domain[0] != CLEAN)
        self.degraded += times * (score.domain[1] >= 1)


class Timeline(BaseModel):
    """One sensor, in windows of its frames' own time."""

    length: int
    """Of a window, in milliseconds."""
    windows: dict[int, TimeWindow] = {}

    def number_at(self, time: int) -> int:
        """What stands for a score's number, so that every window follows time."""
        return min(2**63 - 1, max(0, time) * BUCKET_FRAMES // self.length)

    def time_of(self, number: int) -> int:
        return -(-number * self.length // BUCKET_FRAMES)

    def add(self, score: Score, drift: float | None) -> None:
        window = self.windows.setdefault(score.number // BUCKET_FRAMES, TimeWindow())
        window.count(score, 1)
        window.add_drift(drift)
        if len(self.windows) > MAX_WINDOWS:
            del self.windows[min(self.windows)]

    def amend(self, old: Score, new: Score) -> None:
        if window := self.windows.get(old.number // BUCKET_FRAMES):
            window.count(old, -1)
            window.count(new, 1)


class Latest(BaseModel):
    """What a sensor's predictions say of it, with no need of labels."""

    state: str = "adapting"
    drift: float | None = None
    health: float | None = None
    rollbacks: int = 0
    model_version: int = 0
    frozen_weight: float | None = None
    condition: int | None = None
    level: str | None = None
    diagnosis: str | None = None
    unlike_source: str | None = None
    passed_over: int = 0
    """All its frames so far that were blank or repeated."""
    compared: int = 0
    changed: int = 0
    """Of the answers that were `compared`, those that are not the frozen model's."""


_BY_SENSOR = ("answered", "conditions", "skipped", "vitals", "timelines", "classes")


class Totals(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    history: History = Field(default_factory=History, exclude=True)
    """It is stored apart."""
    series: list[Series] = []
    answered: dict[str, int] = {}
    """Predictions so far, by sensor."""
    conditions: dict[str, Latest] = {}
    """By sensor, under the name that they were released with."""
    skipped: dict[str, dict[str, int]] = {}
    """How often each sensor's producer had no frame to send, by the reason."""
    vitals: dict[str, Vitals] = {}
    classes: dict[str, ByClass] = {}
    bundles: list[BundleTotals] = []
    departures: Departures = Departures()
    alerts: AlertLog = AlertLog()
    error_limit: float | None = None
    """That of the alerts, in per cent."""
    timelines: dict[str, Timeline] = {}
    waiting_labels: int = 0
    unmatched_labels: int = 0
    """Those that passed the horizon without a prediction."""
    repeated_labels: int = 0
    corrected_labels: int = 0
    bad_records: int = 0
    first_time: int | None = None
    """When the first predictions were sent, in milliseconds since 1970."""
    answered_at_first: int = 0
    last_time: int | None = None
    replay: dict[str, Any] = {}
    """What the producer said that it replays."""
    positions: dict[str, int] = {}
    """The next unread offset in each topic."""

    def with_history(self, saved: bytes | None) -> Self:
        self.history = history = History(saved)
        if history.version < VERSION and RETIRED in self.vitals:
            history.sensors[RETIRED] = self._retired_until_now()
        for name, own in history.sensors.items() if history.version < VERSION else ():
            for interval in own:
                interval.fill_in(self.vitals_of(name).lifetime or Evidence())
        for vitals in self.vitals.values():
            vitals.lifetime = None
        return self

    def _retired_until_now(self) -> list[Interval]:
        """Version 2 had them in no history."""
        risks, answered = self.vitals[RETIRED].lifetime or Evidence(), self.answered[RETIRED]
        counts = Counts.pooled(one.cumulative for one in self.series if one.sensor == RETIRED)
        own = Interval(first=0, start=0, end=0, answered=answered, **asdict(counts))
        own.judged, own.risk = round(risks.adapted.answers), risks.adapted.risk
        own.frozen_judged, own.frozen_risk = round(risks.frozen.answers), risks.frozen.risk
        own.compared = own.changed = own.frozen_judged  # any of which may have been
        return [own]

    @property
    def revision(self) -> int:
        """It grows with whatever is worth saving."""
        return sum(self.positions.values()) + self.alerts.count + sum(self.alerts.told.values())

    def vitals_of(self, sensor: str) -> Vitals:
        if sensor not in self.vitals:
            self.vitals[sensor] = Vitals()
        return self.vitals[sensor]

    def count_label(self, sensor: str, score: Score, times: int) -> None:
        """Wherever it counts whatever its domain. -1 takes it back."""
        if score.bundle >= 0:
            self.bundles[score.bundle].count(score, times)
        if sensor in self.classes:
            self.classes[sensor].count(score, times)

    def of_sensor(self, sensor: str) -> "Totals":
        """What is known of it alone."""
        own = {
            name: {sensor: part[sensor]}
            for name in _BY_SENSOR
            if sensor in (part := getattr(self, name))
        }
        series = [one for one in self.series if one.sensor == sensor]
        alerts = self.alerts.of_sensor(sensor)
        return Totals(
            **own, series=series, alerts=alerts, replay=self.replay, error_limit=self.error_limit
        )

    def retire(self, sensor: str) -> None:
        """Its answers still count for the whole. Its series are the caller's to move."""
        if sensor in self.answered:
            self.answered[RETIRED] = self.answered.get(RETIRED, 0) + self.answered[sensor]
            own = (self.classes[name] for name in (RETIRED, sensor) if name in self.classes)
            self.classes[RETIRED] = ByClass.pooled(own)
        for name in _BY_SENSOR:
            getattr(self, name).pop(sensor, None)

    def pack(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def note_time(self, timestamp: int) -> None:
        if self.first_time is None:
            self.first_time = timestamp
        self.answered_at_first += timestamp == self.first_time
        self.last_time = timestamp
