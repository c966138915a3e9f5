"""Producer, worker and evaluator in one process, with no servers."""

import csv
import json
import logging
import math
import time
from collections.abc import Callable, Generator
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stream_tta.dashboard.cells import for_spreadsheet
from stream_tta.dashboard.page.html import REPORT, write_report
from stream_tta.data import open_clean_data
from stream_tta.evaluator.join import Join, Match
from stream_tta.evaluator.results import Results, plain_number, summarise
from stream_tta.pipeline.clean_check import CleanCheck
from stream_tta.pipeline.replay import opening_record, paced, to_records
from stream_tta.pipeline.run_page import RunPage
from stream_tta.pipeline.unfinished import PREDICTIONS, Mark, Unfinished, unfinished_run
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import RunSettings
from stream_tta.transport.log import Topic
from stream_tta.transport.memory import MemoryLog
from stream_tta.worker.engine import Engine
from stream_tta.worker.loop import Worker

log = logging.getLogger(__name__)

RESULTS = "results.json"
COLUMNS = ("id", "sensor", "domain", "severity", "truth", "label", "confidence", "frozen_label")
_WATCH_SECONDS = 0.5
_MARK_SECONDS = 5
_MARK_SHARE = 0.03
"""Of its time, a run spends no more on being able to resume."""


def run(settings: RunSettings, watch: Callable[[Results], None] | None = None) -> Results:
    """Replay a scenario, write the result files, and return the content of results.json.

    A run that was stopped goes on. `watch` is given the results so far, every so often.
    """
    return Trial(settings).play(watch)


class Trial:
    """A run whose model and data have been opened and checked."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self.engine = Engine(settings)
        self._stream = Stream(settings, self.engine.bundle.manifest.classes)
        self._clean = open_clean_data(settings.clean, settings.cache) if settings.clean else None

    def describe(self) -> dict[str, Any]:
        clean = self._clean and {"clean": self._settings.clean, "clean_sha256": self._clean.sha256}
        return self._stream.describe() | self.engine.describe() | (clean or {})

    def play(self, watch: Callable[[Results], None] | None, *, report: bool = True) -> Results:
        engine, described, settings = self.engine, self.describe(), self._settings
        clean = CleanCheck(engine, self._clean) if self._clean else None
        identity = described | self._stream.identity() | {"stream_tta": version("stream-tta")}
        page = RunPage(settings, summarise([], described))
        with page, unfinished_run(settings.out.expanduser(), identity) as place:
            # No label waits longer than its frame's batch does.
            mark = place.resume(horizon=1000 + 2 * engine.recipe.batch_size * described["sensors"])
            if mark.played:
                log.info("Resuming at frame %d of %d.", mark.played, len(self._stream))
            watched = -math.inf
            with closing(self._advance(place, mark)) as marks:
                for mark in marks:
                    due = time.monotonic() - watched > _WATCH_SECONDS
                    if due and (watch or settings.dashboard):
                        results = summarise([mark.join.totals], described)
                        page.show(results, mark.join.history, place.store)
                        if watch:
                            watch(results)
                        watched = time.monotonic()
            results = summarise([mark.join.totals], described)
            results["frames_per_second"] = results["answered"] / mark.seconds
            results |= clean.measure(place.store) if clean else {}
            write_results(results, place.folder)
            if report:
                write_report(
                    page.finish(results, mark.join.history, place.store), place.folder / REPORT
                )
        return results

    def _advance(self, place: Unfinished, mark: Mark) -> Generator[Mark, None, None]:
        """Give the three roles a turn each, until the stream ends."""
        stream, shadow, (played, earlier, records, join) = self._stream, self._settings.shadow, mark
        worker = Worker(
            self.engine,
            records,
            lambda _: place.store,
            snapshot_interval=math.inf,
            thumbnails=self._settings.thumbnails,
        )
        with worker, (place.folder / PREDICTIONS).open("a", newline="", encoding="utf-8") as table:
            rows = csv.writer(table)
            worker.step()  # takes up the partition
            if not played:
                rows.writerow([*COLUMNS, "shadow_label"] if shadow else COLUMNS)
                records.append([opening_record(stream)])
            began = time.monotonic()
            due = began + _MARK_SECONDS
            for shots in paced(stream.play(played), stream.rate_at(self._settings.speed)):
                records.append(to_records(shots))
                worker.step()
                rows.writerows(_row(match, shadow) for match in _matches(records, join))
                played, now = played + len(shots), time.monotonic()
                mark = Mark(played, earlier + now - began, records, join)
                if now >= due and records.committed(0).offset and worker.save_now():
                    place.save(mark, table)
                    due = now + max(_MARK_SECONDS, (time.monotonic() - now) / _MARK_SHARE)
                yield mark


def write_results(results: Results, folder: Path) -> None:
    (folder / RESULTS).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")


def _matches(records: MemoryLog, join: Join) -> list[Match]:
    records.take(Topic.EVENTS)  # the worker has logged them
    return [
        match
        for topic in (Topic.LABELS, Topic.PREDICTIONS)
        for record in records.take(topic)
        if (match := join.feed(topic, record))
    ]


def _row(match: Match, shadow: bool) -> tuple[object, ...]:
    sensor, frame_id, truth, guess = match
    where = (*map(for_spreadsheet, (frame_id, sensor, truth.domain)), plain_number(truth.severity))
    published, scored = (guess.frozen_label, [guess.label]) if shadow else (guess.label, [])
    return (*where, truth.truth, published, guess.confidence, guess.frozen_label, *scored)
