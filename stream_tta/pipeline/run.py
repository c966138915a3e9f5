"""Producer, worker and evaluator in one process, with no servers."""

import csv
import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from stream_tta.data import open_clean_data
from stream_tta.evaluator.join import Join, Match
from stream_tta.evaluator.results import Results, plain_number, summarise
from stream_tta.files import staged_folder
from stream_tta.pipeline.clean_check import CleanCheck
from stream_tta.pipeline.replay import opening_record, to_records
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import RunSettings
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.transport.log import Topic
from stream_tta.transport.memory import MemoryLog
from stream_tta.worker.engine import Engine
from stream_tta.worker.loop import Worker

RESULTS, PREDICTIONS = "results.json", "predictions.csv"
COLUMNS = ("id", "sensor", "domain", "severity", "truth", "label", "confidence", "frozen_label")
_WATCH_SECONDS = 0.5


def run(settings: RunSettings, watch: Callable[[Results], None] | None = None) -> Results:
    """Replay a scenario, write the result files, and return the content of results.json.

    `watch` is given the results so far, every so often.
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

    def play(self, watch: Callable[[Results], None] | None) -> Results:
        settings, engine, stream = self._settings, self.engine, self._stream
        clean = CleanCheck(engine, self._clean) if self._clean else None
        # No label waits longer than its frame's batch does.
        log, join = (
            MemoryLog(),
            Join(horizon=1000 + 2 * engine.recipe.batch_size * settings.sensors),
        )

        with staged_folder(settings.out.expanduser()) as scratch:
            store = DirectoryStore(scratch / FOLDER)
            worker = Worker(engine, log, lambda _: store, snapshot_interval=math.inf)
            table = (scratch / PREDICTIONS).open("w", newline="", encoding="utf-8")
            with worker, table:
                rows = csv.writer(table)
                rows.writerow([*COLUMNS, "shadow_label"] if settings.shadow else COLUMNS)
                began, watched = time.monotonic(), -math.inf
                for matches in _play(stream, log, worker, join):
                    rows.writerows(_row(match, settings.shadow) for match in matches)
                    if watch and time.monotonic() - watched > _WATCH_SECONDS:
                        watch(summarise([join.totals], self.describe()))
                        watched = time.monotonic()
                speed = len(stream) / (time.monotonic() - began)
            results = summarise([join.totals], self.describe()) | {"frames_per_second": speed}
            results |= clean.measure(store) if clean else {}
            write_results(results, scratch)
        return results


def write_results(results: Results, folder: Path) -> None:
    (folder / RESULTS).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")


def _play(stream: Stream, log: MemoryLog, worker: Worker, join: Join) -> Iterator[list[Match]]:
    """Give the three roles a turn each, until the stream ends."""
    worker.step()  # takes up the partition
    log.append([opening_record(stream)])
    for shots in stream.play():
        log.append(to_records(shots))
        worker.step()
        log.take(Topic.EVENTS)  # the worker has logged them
        yield [
            match
            for topic in (Topic.LABELS, Topic.PREDICTIONS)
            for record in log.take(topic)
            if (match := join.feed(topic, record))
        ]


def _row(match: Match, shadow: bool) -> tuple[object, ...]:
    sensor, frame_id, truth, guess = match
    where = (frame_id, sensor, truth.domain, plain_number(truth.severity))
    published, scored = (guess.frozen_label, [guess.label]) if shadow else (guess.label, [])
    return (*where, truth.truth, published, guess.confidence, guess.frozen_label, *scored)
