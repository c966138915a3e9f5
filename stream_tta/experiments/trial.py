"""One replay through one model, with no servers."""

import json
import logging
import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.data import open_clean_data
from stream_tta.errors import StoreError
from stream_tta.evaluator.alerts import USUAL_LIMIT
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import Results, summarise
from stream_tta.experiments.clean_check import CleanCheck
from stream_tta.experiments.prediction_table import PredictionTable
from stream_tta.experiments.run_alerts import RunAlerts
from stream_tta.experiments.run_page import RunPage
from stream_tta.experiments.unfinished import (
    PREDICTIONS,
    Bookmark,
    Unfinished,
    endless_run,
    unfinished_run,
)
from stream_tta.feeds.store import Posting
from stream_tta.files import staged_folder
from stream_tta.models.threads import using_threads
from stream_tta.producer.records import opening_record, paced, to_records
from stream_tta.reporting.page.html import REPORT
from stream_tta.scenarios.replays import open_replay
from stream_tta.settings.stream import TrialSettings
from stream_tta.stopping import stop_event
from stream_tta.transport.memory import MemoryLog
from stream_tta.worker.loop import Worker
from stream_tta.worker.partition_task import Policy

log = logging.getLogger(__name__)

RESULTS = "results.json"
WATCH_SECONDS = 0.5
REPORT_SECONDS = 60
"""Between two reports of a camera's run."""
BOOKMARK_SECONDS = 5
BOOKMARK_SHARE = 0.03
"""Of its time, a run spends no more on being able to resume."""
_NEVER = threading.Event()


class Trial:
    """A run whose model and data have been opened and checked."""

    def __init__(
        self,
        settings: TrialSettings,
        *,
        speed: float | None = None,
        thumbnails: bool = True,
        alerts: RunAlerts | None = None,
    ) -> None:
        self._alerts = alerts
        self._settings, self._speed, self._policy = (
            settings,
            speed,
            Policy(thumbnails=thumbnails, keeps_changes=bool(settings.footage)),
        )
        self.factory = SensorFactory(settings)
        self.stream = open_replay(settings, self.factory.bundle.manifest)
        self._clean = (
            open_clean_data(settings.clean, settings.cache, settings.bit_depth)
            if settings.clean
            else None
        )

    def describe(self) -> dict[str, Any]:
        clean = self._clean and {"clean": self._settings.clean, "clean_sha256": self._clean.sha256}
        return self.stream.describe() | self.factory.describe() | (clean or {})

    def play(
        self,
        out: Path,
        watch: Callable[[Results], None] | None,
        page: RunPage | None = None,
        stop: threading.Event | None = None,
    ) -> Results:
        """Without a page, it writes no report. `stop`, or else a signal, ends a camera's run."""
        with using_threads(self.factory.threads):
            return self._play(out, watch, page, stop)

    def _play(
        self,
        out: Path,
        watch: Callable[[Results], None] | None,
        page: RunPage | None,
        stop: threading.Event | None,
    ) -> Results:
        factory, stream, described = self.factory, self.stream, self.describe()
        clean = CleanCheck(factory, self._clean) if self._clean else None
        if stream.endless:  # whose models are to outlive an upgrade, or a change of machine
            columns = {"shadow": self._settings.shadow}
            working = endless_run(out, stream.identity() | factory.settings.shaping | columns)
        else:
            release = {"stream_tta": version("stream-tta"), "top_k": self._settings.top_k}
            working, stop = unfinished_run(out, described | stream.identity() | release), _NEVER
        if page:
            page.show(summarise([], described), Join(1), Posting({}, []))
        with page or nullcontext(), working as place, stop_event(stop) as stopped:
            # No label waits longer than its frame's batch does.
            bookmark = place.resume(1000 + 2 * factory.settings.batch_size * described["sensors"])
            limit = described.get("simulation", {}).get("error_limit", USUAL_LIMIT)
            given = self._alerts.error_limit if self._alerts else None
            bookmark.join.error_limit = limit if given is None else given
            if bookmark.played:
                total = f" of {stream.length}" if stream.length else ""
                log.info("Resuming at frame %d%s.", bookmark.played, total)
            watched, reported = -math.inf, time.monotonic()
            with closing(self._advance(place, bookmark, stopped)) as bookmarks:
                for bookmark in bookmarks:
                    due = time.monotonic() - watched > WATCH_SECONDS
                    if due and (watch or (page and page.served)):
                        results = summarise([bookmark.join.totals], described)
                        if page and page.served:
                            page.show(results, bookmark.join, place.feeds.posted())
                        if watch:
                            watch(results)
                        watched = time.monotonic()
                    if stream.endless and time.monotonic() - reported > REPORT_SECONDS:
                        _report(place, bookmark, _results(bookmark, described), page)
                        reported = time.monotonic()
            results = _results(bookmark, described) | (clean.measure(place.store) if clean else {})
            _report(place, bookmark, results, page)
            if page:
                page.finish(out / REPORT)
        return results

    def _advance(
        self, place: Unfinished, bookmark: Bookmark, stop: threading.Event
    ) -> Generator[Bookmark, None, None]:
        """Give the three roles a turn each, until the stream ends."""
        played, earlier, topics, join = bookmark
        stream, given, stores = self.stream, self._settings, (place.store, place.feeds)
        worker = Worker(self.factory, MemoryLog(topics), lambda _: stores, self._policy)
        with worker, (place.folder / PREDICTIONS).open("a+", newline="", encoding="utf-8") as file:
            table = PredictionTable(
                file,
                self.factory.bundle.manifest.classes,
                shadow=given.shadow,
                footage=bool(given.footage),
                top=bool(given.top_k),
            )
            worker.step()  # takes up the partition
            if not played:
                table.write_header()
                topics.append([opening_record(stream)])
            began, warm = time.monotonic(), None
            due = began + BOOKMARK_SECONDS
            for shots in paced(stream.play(played), speed=self._speed):
                topics.append(to_records(shots))
                worker.step()
                table.score(topics, join)
                if self._alerts:
                    self._alerts.send(join.totals, place.feeds.posted() if stream.endless else None)
                played, now, last = played + len(shots), time.monotonic(), stop.is_set()
                # The first frames pay for imports and exports, and so count at the others' pace.
                warm = warm or (now, played, len(shots))
                pace = (now - warm[0]) / max(1, played - warm[1])
                seconds = now - warm[0] + pace * warm[2] if played > warm[1] else now - began
                bookmark = Bookmark(played, earlier + seconds, topics, join)
                if (last or now >= due) and topics.commits[0].offset and worker.save_now():
                    place.save(bookmark, file)
                    due = now + max(BOOKMARK_SECONDS, (time.monotonic() - now) / BOOKMARK_SHARE)
                yield bookmark
                if last:
                    break
            if not worker.save_now():
                raise StoreError(f"The final snapshot cannot be written to {place.folder}")


def _results(bookmark: Bookmark, described: dict[str, Any]) -> Results:
    results = summarise([bookmark.join.totals], described)
    return results | {"frames_per_second": results["answered"] / bookmark.seconds}


def _report(place: Unfinished, bookmark: Bookmark, results: Results, page: RunPage | None) -> None:
    with staged_folder(place.folder) as scratch:
        write_results(results, scratch)
        if page:
            page.write(results, bookmark.join, place.feeds.posted(), scratch / REPORT)


def write_results(results: Results, folder: Path) -> None:
    (folder / RESULTS).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
