"""One replay through one model, with no servers."""

import csv
import json
import logging
import math
import time
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.data import open_clean_data
from stream_tta.evaluator.history import History
from stream_tta.evaluator.join import Join, Match
from stream_tta.evaluator.results import Results, plain_number, summarise
from stream_tta.experiments.clean_check import CleanCheck
from stream_tta.experiments.run_page import RunPage
from stream_tta.experiments.unfinished import PREDICTIONS, Bookmark, Unfinished, unfinished_run
from stream_tta.feeds.store import Posting
from stream_tta.producer.records import opening_record, paced, to_records
from stream_tta.reporting.cells import for_spreadsheet
from stream_tta.reporting.page.html import REPORT
from stream_tta.scenarios.stream import Stream
from stream_tta.settings.stream import TrialSettings
from stream_tta.transport.log import Topic
from stream_tta.transport.memory import MemoryLog, MemoryTopics
from stream_tta.worker.loop import Worker
from stream_tta.worker.partition_task import Policy

log = logging.getLogger(__name__)

RESULTS = "results.json"
COLUMNS = ("id", "sensor", "domain", "severity", "truth", "label", "confidence", "frozen_label")
WATCH_SECONDS = 0.5
BOOKMARK_SECONDS = 5
BOOKMARK_SHARE = 0.03
"""Of its time, a run spends no more on being able to resume."""


class Trial:
    """A run whose model and data have been opened and checked."""

    def __init__(
        self, settings: TrialSettings, *, speed: float | None = None, thumbnails: bool = True
    ) -> None:
        self._settings, self._speed, self._policy = settings, speed, Policy(thumbnails=thumbnails)
        self.factory = SensorFactory(settings)
        self._stream = Stream(settings, self.factory.bundle.manifest.classes)
        self._clean = open_clean_data(settings.clean, settings.cache) if settings.clean else None

    def describe(self) -> dict[str, Any]:
        clean = self._clean and {"clean": self._settings.clean, "clean_sha256": self._clean.sha256}
        return self._stream.describe() | self.factory.describe() | (clean or {})

    def play(
        self, out: Path, watch: Callable[[Results], None] | None, page: RunPage | None = None
    ) -> Results:
        """Without a page, it writes no report."""
        factory, described = self.factory, self.describe()
        clean = CleanCheck(factory, self._clean) if self._clean else None
        identity = described | self._stream.identity() | {"stream_tta": version("stream-tta")}
        if page:
            page.show(summarise([], described), History(), Posting({}, []))
        with page or nullcontext(), unfinished_run(out, identity) as place:
            # No label waits longer than its frame's batch does.
            bookmark = place.resume(1000 + 2 * factory.settings.batch_size * described["sensors"])
            if bookmark.played:
                log.info("Resuming at frame %d of %d.", bookmark.played, len(self._stream))
            watched = -math.inf
            with closing(self._advance(place, bookmark)) as bookmarks:
                for bookmark in bookmarks:
                    due = time.monotonic() - watched > WATCH_SECONDS
                    if due and (watch or (page and page.served)):
                        results = summarise([bookmark.join.totals], described)
                        if page:
                            page.show(results, bookmark.join.history, place.feeds.posted())
                        if watch:
                            watch(results)
                        watched = time.monotonic()
            results = summarise([bookmark.join.totals], described)
            results["frames_per_second"] = results["answered"] / bookmark.seconds
            results |= clean.measure(place.store) if clean else {}
            write_results(results, place.folder)
            if page:
                history, posted = bookmark.join.history, place.feeds.posted()
                page.finish(results, history, posted, place.folder / REPORT)
        return results

    def _advance(self, place: Unfinished, bookmark: Bookmark) -> Generator[Bookmark, None, None]:
        """Give the three roles a turn each, until the stream ends."""
        played, earlier, topics, join = bookmark
        stream, shadow, stores = self._stream, self._settings.shadow, (place.store, place.feeds)
        worker = Worker(self.factory, MemoryLog(topics), lambda _: stores, self._policy)
        with worker, (place.folder / PREDICTIONS).open("a", newline="", encoding="utf-8") as table:
            rows = csv.writer(table)
            worker.step()  # takes up the partition
            if not played:
                rows.writerow([*COLUMNS, "shadow_label"] if shadow else COLUMNS)
                topics.append([opening_record(stream)])
            began = time.monotonic()
            due = began + BOOKMARK_SECONDS
            for shots in paced(stream.play(played), stream.rate_at(self._speed)):
                topics.append(to_records(shots))
                worker.step()
                rows.writerows(_row(match, shadow) for match in _matches(topics, join))
                played, now = played + len(shots), time.monotonic()
                bookmark = Bookmark(played, earlier + now - began, topics, join)
                if now >= due and topics.commits[0].offset and worker.save_now():
                    place.save(bookmark, table)
                    due = now + max(BOOKMARK_SECONDS, (time.monotonic() - now) / BOOKMARK_SHARE)
                yield bookmark


def write_results(results: Results, folder: Path) -> None:
    (folder / RESULTS).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")


def _matches(topics: MemoryTopics, join: Join) -> list[Match]:
    for done in (Topic.FRAMES, Topic.EVENTS):  # the worker has answered these, and logged those
        topics.take(done)
    return [
        match
        for topic in (Topic.LABELS, Topic.PREDICTIONS)
        for record in topics.take(topic)
        if (match := join.feed(topic, record))
    ]


def _row(match: Match, shadow: bool) -> tuple[object, ...]:
    sensor, frame_id, truth, guess = match
    where = (*map(for_spreadsheet, (frame_id, sensor, truth.domain)), plain_number(truth.severity))
    published, scored = (guess.frozen_label, [guess.label]) if shadow else (guess.label, [])
    return (*where, truth.truth, published, guess.confidence, guess.frozen_label, *scored)
