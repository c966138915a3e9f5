"""A pipeline or a run, as the page's script takes it."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from stream_tta.evaluator.history import FINE_INTERVALS, History, Interval
from stream_tta.evaluator.results import Results
from stream_tta.feeds.store import PREVIEWS, Posting, TimelineMark
from stream_tta.reporting.page.chart import Chart, chart_of
from stream_tta.reporting.page.summary import Content, as_plain, headline, model_of
from stream_tta.reporting.reliability import batch_warnings, reliability_tables
from stream_tta.reporting.tables import results_notes, results_table

_LISTED_EVENTS = 50


class PartitionView(NamedTuple):
    """What is known of one partition, beside its totals."""

    history: History
    posted: Posting
    lag: int | None = None
    saved: float | None = None
    """When its latest snapshot was taken."""


class View(NamedTuple):
    title: str
    results: Results
    partitions: Sequence[PartitionView]
    warnings: Sequence[str] = ()
    finished: bool = False

    def overview(self) -> Content:
        results, now = self.results, time.time()
        tables = [as_plain(results_table(results), "Error by domain")] if results["frames"] else []
        if results["frames"] and "reliability" in results:
            tables += map(as_plain, reliability_tables(results))
        own = {name: partition for partition in self.partitions for name in partition.history.heard}
        return {
            "title": self.title,
            "finished": self.finished,
            "warnings": [*self.warnings, *batch_warnings(results["manifest"])],
            "empty": None if results["answered"] else self._why_empty(),
            **headline(results, [partition.history for partition in self.partitions]),
            **model_of(results["manifest"]),
            "notes": results_notes(results),
            "tables": [*tables, *self._events()],
            "sensors": [
                row | _times(row["sensor"], own.get(row["sensor"]), now)
                for row in results["sensors"]
            ],
        }

    def chart(self, sensor: str | None = None, *, recent: bool = False) -> Chart | None:
        """One sensor's or, by default, the whole fleet's."""
        sensors, marks = list[list[Interval]](), list[TimelineMark]()
        for partition in self.partitions:
            if sensor is None or sensor in partition.history.sensors:
                held = partition.history.sensors
                sensors += held.values() if sensor is None else [held[sensor]]
                marks += partition.posted.marks
        return chart_of(
            _latest(sensors) if recent and sensors else sensors,
            (mark for mark in marks if sensor is None or mark.sensor in (None, sensor)),
            self.results["manifest"],
        )

    def previews(self, sensors: Iterable[str]) -> list[tuple[str, list[Mapping[str, Any]]]]:
        return [
            (name, [one.model_dump() for one in PREVIEWS.validate_json(posted[name])])
            for name in sensors
            for posted in (partition.posted.previews for partition in self.partitions)
            if name in posted
        ]

    def _why_empty(self) -> str:
        if any(partition.posted.previews for partition in self.partitions):
            return "A worker is answering, but nothing is counted. Start 'stream-tta evaluate'."
        if "total_frames" in self.results["manifest"] and "method" in self.results["manifest"]:
            return "The first batch is on its way."
        return (
            "This page fills once frames reach a worker, and an evaluator reads its answers. "
            f"Start 'stream-tta worker' and 'stream-tta evaluate' with --name {self.title}."
        )

    def _events(self) -> list[Content]:
        events = [n for one in self.partitions for n in one.posted.marks if n.kind == "event"]
        events.sort(key=lambda mark: -mark.created)
        rows = [
            [f"{datetime.fromtimestamp(e.created, UTC):%Y-%m-%d %H:%M:%S}", e.name, e.message]
            for e in events[:_LISTED_EVENTS]
        ]
        table = {"title": "Latest events", "headers": ["UTC", "Event", "What happened"]}
        return [table | {"rows": rows, "prose": True}] if rows else []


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
