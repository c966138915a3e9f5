"""The page of a run in this process: served with --dashboard, and at the end its report."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import Results, summarise
from stream_tta.evaluator.totals import Totals
from stream_tta.feeds.store import Posting
from stream_tta.reporting.page.html import write_report
from stream_tta.reporting.page.view import PartitionView, View
from stream_tta.settings.servers import PageSettings

_LAST_LOOK_SECONDS = 3
"""An open page asks more often than this, and so gets to see the end."""


class RunPage:
    def __init__(self, title: str, command: str, served: PageSettings | None) -> None:
        self.served, self._view = served, View(title, summarise([], {}), [], command=command)
        self._opened, self._seen_finished = threading.Event(), threading.Event()
        self._server = ExitStack()

    def __enter__(self) -> Self:
        if self.served:
            from stream_tta.reporting.page.routes import serving_page

            self._server.enter_context(serving_page(self._read, self.served))
        return self

    def __exit__(self, *_: object) -> None:
        with self._server:
            if self._view.finished and self._opened.is_set():
                self._seen_finished.wait(_LAST_LOOK_SECONDS)

    def show(self, results: Results, join: Join, posted: Posting) -> None:
        """The server's threads get copies, which stand still."""
        totals = Totals.model_validate_json(join.totals.pack()).with_history(join.history.save())
        self._view = replace(
            self._view, results=results, partitions=[PartitionView(totals, posted)]
        )

    def write(self, results: Results, join: Join, posted: Posting, report: Path) -> None:
        self.show(results, join, posted)
        write_report(replace(self._view, finished=True), report)

    def finish(self, report: Path) -> None:
        self._view = replace(self._view, finished=True, report=str(report.absolute()))

    def _read(self) -> View:
        view = self._view
        (self._seen_finished if view.finished else self._opened).set()
        return view
