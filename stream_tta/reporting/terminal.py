"""Progress while a command works: bars on a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from rich import progress
from rich.console import Console, Group, RenderableType
from rich.live import Live

from stream_tta.reporting.tables import results_table, sensors_table

log = logging.getLogger(__name__)

_LOG_SECONDS = 15


def show(output: RenderableType) -> None:
    """Plain text is printed as it is, with no markup and no wrapping."""
    (print if isinstance(output, str) else Console().print)(output)


class TerminalView(AbstractContextManager["TerminalView"]):
    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "ETA",
            progress.TimeRemainingColumn(),
            console=self._console,
            speed_estimate_period=120,
        )
        self._stages: dict[str, progress.TaskID] = {}
        self._live = Live(self._bars, console=self._console, transient=True, refresh_per_second=2)
        self._logged = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def progress(self, stage: str, done: int, total: int) -> None:
        if stage not in self._stages:
            self._stages[stage] = self._bars.add_task(stage, total=total or None, completed=done)
        if done < self._bars.tasks[self._stages[stage]].completed:  # a stage that comes round again
            self._bars.reset(self._stages[stage], total=total)
        self._bars.update(self._stages[stage], completed=done)
        if self._console.is_terminal:
            self._live.start()
        elif time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            left = self._bars.tasks[self._stages[stage]].time_remaining
            rest = (f" of {total}" if total else "") + (f", ETA {left:.0f} s" if left else "")
            log.info("%s: %d%s.", stage, done, rest)

    def results(self, results: Mapping[str, Any]) -> None:
        self.progress("Adapting", results["answered"], results["manifest"]["total_frames"] or 0)
        rows = max(1, self._console.height - 10)
        table = results_table(results, rows) if results["frames"] else sensors_table(results)
        self._live.update(Group(table, self._bars))
