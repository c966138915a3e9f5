import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

from stream_tta.data.urls import without_secrets
from stream_tta.reporting.tables import results_report
from stream_tta.reporting.terminal import TerminalView, show
from stream_tta.settings.base import as_command
from stream_tta.settings.common import Alerting, Gated, Paced, Shown
from stream_tta.settings.servers import PageSettings
from stream_tta.settings.stream import TrialSettings


class RunSettings(Alerting, Gated, Paced, TrialSettings, PageSettings, Shown):
    COMMAND: ClassVar[str] = "run"

    out: Path
    """The folder for report.html, results.json, predictions.csv and the final snapshot."""
    dashboard: bool = False
    """Serve a live page while it runs."""


def run(
    settings: RunSettings,
    watch: Callable[[dict[str, Any]], None] | None = None,
    stop: threading.Event | None = None,
) -> dict[str, Any]:
    """Play a scenario or footage, write the result files, and return the content of results.json.

    A run that was stopped goes on. `watch` is given the results so far, every so often.
    A camera's stream is played until `stop` is set or, without one, until SIGINT or SIGTERM.
    """
    from stream_tta.experiments.run_alerts import RunAlerts
    from stream_tta.experiments.run_page import RunPage
    from stream_tta.experiments.trial import Trial

    title = Path(without_secrets(settings.footage or settings.data)).absolute().name
    if not settings.footage or "scenario" in settings.model_fields_set:
        title = f"{Path(settings.scenario).stem} on {title}"
    shown = {"footage": settings.footage and without_secrets(settings.footage)}
    command = as_command(settings.COMMAND, settings, **shown, out=f"{settings.out}-again")
    page = RunPage(title, command, settings if settings.dashboard else None)
    with closing(RunAlerts(settings, title)) as alerts:
        trial = Trial(settings, speed=settings.speed, thumbnails=settings.thumbnails, alerts=alerts)
        return trial.play(settings.out.expanduser(), watch, page, stop)


def main(settings: RunSettings) -> None:
    with TerminalView() as view:
        results = run(settings, view.results)
    show(results_report(results))
    print(f"Wrote report.html, results.json and predictions.csv to {settings.out}.")
    settings.enforce_limit(results)
