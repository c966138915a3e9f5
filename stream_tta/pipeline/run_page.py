"""The page of a run in this process: served with --dashboard, and at the end its report."""

import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from stream_tta.dashboard.page.routes import serving_page
from stream_tta.dashboard.page.view import Account, View
from stream_tta.evaluator.history import History
from stream_tta.evaluator.results import Results
from stream_tta.settings import RunSettings
from stream_tta.snapshots.store import PartitionStore

_LAST_LOOK_SECONDS = 3
"""An open page asks more often than this, and so gets to see the end."""


class RunPage:
    def __init__(self, settings: RunSettings, results: Results) -> None:
        self._settings = settings
        self._view = View(
            f"{Path(settings.scenario).stem} on {Path(settings.data).name}", results, []
        )
        self._opened, self._seen_finished = threading.Event(), threading.Event()
        self._server = ExitStack()

    def __enter__(self) -> Self:
        if (settings := self._settings).dashboard:
            self._server.enter_context(serving_page(self._read, settings))
        return self

    def __exit__(self, *_: object) -> None:
        with self._server:
            if self._view.finished and self._opened.is_set():
                self._seen_finished.wait(_LAST_LOOK_SECONDS)

    def show(self, results: Results, history: History, store: PartitionStore) -> None:
        if self._settings.dashboard:  # whose threads need a history that stands still
            account = Account(History(history.save()), store.posted())
            self._view = View(self._view.title, results, [account])

    def finish(self, results: Results, history: History, store: PartitionStore) -> View:
        account = Account(history, store.posted())
        self._view = View(self._view.title, results, [account], finished=True)
        return self._view

    def _read(self) -> View:
        view = self._view
        (self._seen_finished if view.finished else self._opened).set()
        return view
