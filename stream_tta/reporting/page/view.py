"""A pipeline or a run, as the page's script takes it."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from stream_tta.evaluator.history import FINE_INTERVALS, History, Interval
from stream_tta.evaluator.results import Results, summarise
from stream_tta.evaluator.totals import Totals
from stream_tta.evaluator.vitals import Vitals
from stream_tta.feeds.store import PREVIEWS, ROLES, Posting, TimelineMark
from stream_tta.reporting.cells import is_measured, state_of
from stream_tta.reporting.page.chart import Chart, chart_of
from stream_tta.reporting.page.events import alerts_table, events_table, scenario_marks
from stream_tta.reporting.page.summary import Content, as_plain, headline, model_of
from stream_tta.reporting.reliability import reliability_tables
from stream_tta.reporting.tables import (
    bundles_tables,
    classes_tables,
    firing_lines,
    results_notes,
    results_table,
    results_warnings,
)

_CLASSES_SHOWN = 100

_Named = tuple[str, list[Interval]]


class PartitionView(NamedTuple):
    """What is known of one partition."""

    totals: Totals
    history: History
    posted: Posting
    lag: int | None = None
    saved: float | None = None
    """When its latest snapshot was taken."""


class View(NamedTuple):
    title: str
    results: Results
    partitions: Sequence[PartitionView]
    kafka_fault: str | None = None
    finished: bool = False
    running: Sequence[str] | None = None
    """A pipeline's roles that are."""
    command: str | None = None
    """That which repeats a run."""

    def overview(self) -> Content:
        """What stays the same whichever sensor is chosen."""
        results, now = self.results, time.time()
        own = {name: partition for partition in self.partitions for name in partition.history.heard}
        stopped = [alert for alert in results["firing"] if alert["sensor"] is None]
        fault = [f"Kafka does not answer ({self.kafka_fault}), so no frame gets through."]
        troubles = [alert["message"] for alert in stopped] + fault * bool(self.kafka_fault)
        # The worker lists unreadable sensors by itself. They must not hide that nothing is counted.
        awaits_evaluator = self._has_answers and not results["answered"]
        return {
            "title": self.title,
            "finished": self.finished,
            "troubles": troubles,
            "empty": self._why_empty() if awaits_evaluator or not results["sensors"] else None,
            **model_of(results["manifest"]),
            "command": self.command,
            "sensors": [
                {key: value for key, value in row.items() if key != "classes"}
                | _times(row["sensor"], own.get(row["sensor"]), now)
                | self._standing(row, known=not troubles)
                for row in results["sensors"]
            ],
        }

    def scope(self, sensor: str | None = None, *, recent: bool = False) -> Content:
        """The figures, the tables and the charts: one sensor's or, by default, the fleet's."""
        results = self._results_of(sensor)
        sensors, marks = self._history_of(sensor)
        tables = [as_plain(results_table(results), "Error by domain")] if results["frames"] else []
        tables[:0] = map(as_plain, bundles_tables(results))
        tables += map(as_plain, classes_tables(results, _CLASSES_SHOWN))
        if results["frames"] and "reliability" in results:
            tables += map(as_plain, reliability_tables(results, most=None))
        return {
            "sensor": sensor,
            **headline(results, [interval for _, own in sensors for interval in own]),
            "firing": firing_lines(results),
            "warnings": results_warnings(results),
            "notes": results_notes(results),
            "tables": [*tables, *alerts_table(results), *events_table(marks, dict(sensors))],
            "chart": self._chart(sensors, marks, recent=recent),
        }

    def chart(self, sensor: str | None = None, *, recent: bool = False) -> Chart | None:
        return self._chart(*self._history_of(sensor), recent=recent)

    def _chart(
        self, held: list[_Named], marks: list[TimelineMark], *, recent: bool
    ) -> Chart | None:
        sensors, manifest = [own for _, own in held], self.results["manifest"]
        return chart_of(
            _latest(sensors) if recent and sensors else sensors,
            [*marks, *scenario_marks(manifest, dict(held))],
            manifest,
            self.results["error_limit"],
        )

    def previews(self, sensors: Iterable[str]) -> list[tuple[str, list[Mapping[str, Any]]]]:
        return [
            (name, [one.model_dump() for one in PREVIEWS.validate_json(posted[name])])
            for name in sensors
            for posted in (partition.posted.previews for partition in self.partitions)
            if name in posted
        ]

    def _results_of(self, sensor: str | None) -> Results:
        if sensor is None:
            return self.results
        letters = [row for row in self.results["dead_letters"] if row["sensor"] == sensor]
        totals = [partition.totals.of_sensor(sensor) for partition in self.partitions]
        return summarise(totals, self.results["manifest"], letters)

    def _history_of(self, sensor: str | None) -> tuple[list[_Named], list[TimelineMark]]:
        """A sensor that has changed its partition has a history in each."""
        sensors, marks = list[_Named](), list[TimelineMark]()
        for totals, history, posted, *_ in self.partitions:
            names = [name for name in history.sensors if sensor in (None, name)]
            sensors += [(n, _corrected(history.sensors[n], totals.vitals.get(n))) for n in names]
            if names or sensor is None:
                marks += [
                    one for one in posted.marks if sensor is None or one.sensor in (None, sensor)
                ]
        return sensors, marks

    def _standing(self, row: Mapping[str, Any], *, known: bool) -> Content:
        kinds = {one["kind"] for one in self.results["firing"] if one["sensor"] == row["sensor"]}
        word = state_of(row, self.results) if known else "not known"
        sound = word in ("adapting", "answering") and not row["diagnosis"]
        tone = "bad" if kinds or word in ("unreadable", "set aside") else "good" if sound else ""
        return {"standing": word, "tone": tone, "measured": is_measured(row)}

    @property
    def _has_answers(self) -> bool:
        return any(partition.posted.previews for partition in self.partitions)

    def _why_empty(self) -> list[str]:
        if self.running is None:
            return ["The first frames are on their way."]
        steps = [
            f"The {role} is running."
            if role in self.running
            else f"Start the {role}: stream-tta {ROLES[role]} --name {self.title}"
            for role in ROLES
        ]
        if self._has_answers:
            return [*steps, "A worker has answered frames, which an evaluator has yet to count."]
        if any(partition.posted.activity for partition in self.partitions):
            return [*steps, "Frames are arriving. In batch mode they wait until a batch is full."]
        return [
            *steps,
            f"Send frames: stream-tta produce --footage FOLDER_OR_VIDEO --name {self.title}",
            f"Or send image files to the topic {self.title}.frames, with the camera's name as key.",
        ]


def _corrected(intervals: list[Interval], vitals: Vitals | None) -> list[Interval]:
    """With their risks as the sensor's labels have corrected them."""
    if vitals is None or not 0 < (own := vitals.lifetime).adapted.labels < own.adapted.answers:
        return intervals
    ours, theirs = own.estimates()
    return [
        replace(
            one,
            risk=own.adapted.corrected(ours, one.risk, one.judged),
            frozen_risk=own.frozen.corrected(theirs, one.frozen_risk, one.frozen_judged),
        )
        for one in intervals
    ]


def _times(sensor: str, partition: PartitionView | None, now: float) -> Content:
    if partition is None:
        return {"lag": None, "silent": None, "unsaved": None}
    return {
        "lag": partition.lag,
        "silent": max(0, now - partition.history.heard[sensor] / 1000),
        "unsaved": partition.saved and max(0, now - partition.saved),
    }


def _latest(sensors: Sequence[Sequence[Interval]]) -> list[list[Interval]]:
    """As far back as the sensor that was heard last has fine intervals."""
    since = min(s.end for s in max(sensors, key=lambda own: own[-1].end)[-FINE_INTERVALS:])
    kept = ([s for s in own[-FINE_INTERVALS:] if s.end >= since] for own in sensors)
    return [own for own in kept if own]
