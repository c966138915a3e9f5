"""A pipeline or a run, as the page's script takes it."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from stream_tta.evaluator.history import FINE_INTERVALS, RETIRED
from stream_tta.evaluator.results import Results, reckon, summarise
from stream_tta.evaluator.totals import Totals
from stream_tta.feeds.store import KEPT_CHANGES, PREVIEWS, ROLES, Posting, TimelineMark
from stream_tta.reporting.cells import error_of, state_of
from stream_tta.reporting.page.chart import Chart, chart_of
from stream_tta.reporting.page.events import Reckoned, alerts_table, events_table, scenario_marks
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

_Named = tuple[str, list[Reckoned]]


class PartitionView(NamedTuple):
    """What is known of one partition."""

    totals: Totals
    posted: Posting
    lag: int | None = None
    saved: float | None = None
    """When its latest snapshot was taken."""


@dataclass(frozen=True)
class View:
    title: str
    results: Results
    partitions: Sequence[PartitionView]
    kafka_fault: str | None = None
    finished: bool = False
    running: Sequence[str] | None = None
    """A pipeline's roles that are."""
    command: str | None = None
    """That which repeats a run."""
    report: str | None = None
    """The file that a run has left, for the page that outlasts it."""

    def overview(self) -> Content:
        """What stays the same whichever sensor is chosen."""
        results, now = self.results, time.time()
        own = {
            name: partition
            for partition in self.partitions
            for name in partition.totals.history.heard
        }
        stopped = [alert for alert in results["firing"] if alert["sensor"] is None]
        fault = [f"Kafka does not answer ({self.kafka_fault}), so no frame gets through."]
        troubles = [alert["message"] for alert in stopped] + fault * bool(self.kafka_fault)
        # The worker lists unreadable sensors by itself. They must not hide that nothing is counted.
        awaits_evaluator = self._has_answers and not results["answered"]
        return {
            "title": self.title,
            "finished": self.finished,
            "troubles": troubles,
            "report": self.report,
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
            **headline(results, [interval for _, own in sensors for interval, _ in own]),
            "firing": firing_lines(results),
            "warnings": results_warnings(results),
            "notes": results_notes(results),
            "tables": [*tables, *alerts_table(results), *events_table(marks, dict(sensors))],
            "chart": self._chart(sensors, marks, recent=recent),
            "changes": self._changes(sensor, sensors),
        }

    def chart(self, sensor: str | None = None, *, recent: bool = False) -> Chart | None:
        return self._chart(*self._history_of(sensor), recent=recent)

    def _chart(
        self, held: list[_Named], marks: list[TimelineMark], *, recent: bool
    ) -> Chart | None:
        sensors, manifest = [own for _, own in held], self.results["manifest"]
        sensors = _latest(sensors) if recent and sensors else sensors
        return chart_of(
            [[interval for interval, _ in own] for own in sensors],
            [np.array([mistakes for _, mistakes in own]) for own in sensors],
            [*marks, *scenario_marks(manifest, dict(held))],
            manifest,
            self.results["error_limit"],
        )

    def _changes(self, sensor: str | None, held: list[_Named]) -> Content | None:
        """The latest frames to which adapting has given another answer, taking sensors in turn."""
        kept = [
            [{"sensor": name, **one.model_dump()} for one in reversed(own)]
            for partition in self.partitions
            for name, own in partition.posted.changed.items()
            if sensor in (None, name)
        ]
        frames = list(filter(None, chain(*zip_longest(*kept))))[:KEPT_CHANGES]
        count = sum(interval.changed for _, own in held for interval, _ in own)
        return {"frames": frames, "count": count} if frames else None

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
        alone = summarise(totals, self.results["manifest"], letters)
        # Its figures are those of its row, which other sensors' labels have had a part in.
        row = self._rows[sensor]
        return alone | {key: row[key] for key in row.keys() & alone.keys()} | {"sensors": [row]}

    @cached_property
    def _rows(self) -> dict[str, Results]:
        return {row["sensor"]: row for row in self.results["sensors"]}

    @cached_property
    def _reckoned(self) -> list[dict[str, list[Reckoned]]]:
        """Of each partition."""
        held = [one.totals.history.sensors for one in self.partitions]
        places = sorted((name, number) for number, own in enumerate(held) for name in own)
        curves = reckon(one.totals for one in self.partitions).curves()
        reckoned = [dict[str, list[Reckoned]]() for _ in held]
        for (name, number), curve in zip(places, curves, strict=False):
            reckoned[number][name] = [*zip(held[number][name], curve, strict=True)]
        return reckoned

    def _history_of(self, sensor: str | None) -> tuple[list[_Named], list[TimelineMark]]:
        """A sensor that has changed its partition has a history in each."""
        sensors, marks = list[_Named](), list[TimelineMark]()
        for reckoned, (_, posted, *_) in zip(self._reckoned, self.partitions, strict=True):
            names = [name for name in reckoned if name != RETIRED and sensor in (None, name)]
            sensors += [(name, reckoned[name]) for name in names]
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
        errors = error_of(row, "recent_"), error_of(row), error_of(row, model="frozen_")
        shown = ["-" if one.value is None else f"{one.brief}%" for one in errors]
        return {"standing": word, "tone": tone, "errors": shown, "rank": errors[0].value}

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


def _times(sensor: str, partition: PartitionView | None, now: float) -> Content:
    if partition is None:
        return {"lag": None, "silent": None, "unsaved": None}
    return {
        "lag": partition.lag,
        "silent": max(0, now - partition.totals.history.heard[sensor] / 1000),
        "unsaved": partition.saved and max(0, now - partition.saved),
    }


def _latest(sensors: Sequence[Sequence[Reckoned]]) -> list[list[Reckoned]]:
    """As far back as the sensor that was heard last has fine intervals."""
    since = min(s.end for s, _ in max(sensors, key=lambda own: own[-1][0].end)[-FINE_INTERVALS:])
    kept = ([s for s in own[-FINE_INTERVALS:] if s[0].end >= since] for own in sensors)
    return [own for own in kept if own]
