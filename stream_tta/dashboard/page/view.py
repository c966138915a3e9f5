"""A pipeline or a run, as the page's script takes it."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from stream_tta.dashboard.page.chart import Chart, chart_of
from stream_tta.dashboard.page.summary import Content, as_plain, headline, model_of
from stream_tta.dashboard.reliability import reliability_tables
from stream_tta.dashboard.tables import results_notes, results_table
from stream_tta.evaluator.history import FINE_STRETCHES, History, Stretch
from stream_tta.evaluator.results import Results
from stream_tta.snapshots.notices import SIGHTS, Notice, Posting

_LISTED_EVENTS = 50


class Account(NamedTuple):
    """What is known of one partition, beside its totals."""

    history: History
    posted: Posting
    lag: int | None = None
    saved: float | None = None
    """When its latest snapshot was cut."""


class View(NamedTuple):
    title: str
    results: Results
    accounts: Sequence[Account]
    warnings: Sequence[str] = ()
    finished: bool = False

    def overview(self) -> Content:
        results, now = self.results, time.time()
        tables = [as_plain(results_table(results), "Error by domain")] if results["frames"] else []
        if results["frames"] and "reliability" in results:
            tables += map(as_plain, reliability_tables(results))
        own = {name: account for account in self.accounts for name in account.history.heard}
        return {
            "title": self.title,
            "finished": self.finished,
            "warnings": list(self.warnings),
            "empty": None if results["answered"] else self._why_empty(),
            **headline(results, [account.history for account in self.accounts]),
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
        sensors, notices = list[list[Stretch]](), list[Notice]()
        for account in self.accounts:
            if sensor is None or sensor in account.history.sensors:
                held = account.history.sensors
                sensors += held.values() if sensor is None else [held[sensor]]
                notices += account.posted.notices
        return chart_of(
            _latest(sensors) if recent and sensors else sensors,
            (notice for notice in notices if sensor is None or notice.sensor in (None, sensor)),
            self.results["manifest"],
        )

    def sights(self, sensors: Iterable[str]) -> list[tuple[str, list[Mapping[str, Any]]]]:
        return [
            (name, [sight.model_dump() for sight in SIGHTS.validate_json(posted[name])])
            for name in sensors
            for posted in (account.posted.sights for account in self.accounts)
            if name in posted
        ]

    def _why_empty(self) -> str:
        if any(account.posted.sights for account in self.accounts):
            return "A worker is answering, but nothing is counted. Start 'stream-tta evaluate'."
        if "total_frames" in self.results["manifest"] and "method" in self.results["manifest"]:
            return "The first batch is on its way."
        return (
            "This page fills once frames reach a worker, and an evaluator reads its answers. "
            f"Start 'stream-tta worker' and 'stream-tta evaluate' with --name {self.title}."
        )

    def _events(self) -> list[Content]:
        events = [n for one in self.accounts for n in one.posted.notices if n.kind == "event"]
        events.sort(key=lambda notice: -notice.created)
        rows = [
            [f"{datetime.fromtimestamp(e.created, UTC):%Y-%m-%d %H:%M:%S}", e.name, e.message]
            for e in events[:_LISTED_EVENTS]
        ]
        table = {"title": "Latest events", "headers": ["UTC", "Event", "What happened"]}
        return [table | {"rows": rows, "prose": True}] if rows else []


def _times(sensor: str, account: Account | None, now: float) -> Content:
    if account is None:
        return {"lag": None, "silent": None, "unsaved": None}
    return {
        "lag": account.lag,
        "silent": max(0, now - account.history.heard[sensor] / 1000),
        "unsaved": account.saved and max(0, now - account.saved),
    }


def _latest(sensors: Sequence[Sequence[Stretch]]) -> list[list[Stretch]]:
    """As far back as the sensor that was heard last has fine stretches."""
    since = min(s.end for s in max(sensors, key=lambda own: own[-1].end)[-FINE_STRETCHES:])
    kept = ([s for s in own[-FINE_STRETCHES:] if s.end >= since] for own in sensors)
    return [own for own in kept if own]
