from stream_tta.cli.gate import gate
from stream_tta.settings import RunSettings


def run(settings: RunSettings) -> None:
    from rich.console import Console

    from stream_tta.dashboard.tables import results_report
    from stream_tta.dashboard.terminal import TerminalView
    from stream_tta.pipeline.run import run

    with TerminalView() as view:
        results = run(settings, view.results)
    Console().print(results_report(results))
    print(f"Wrote report.html, results.json and predictions.csv to {settings.out}.")
    gate(results, settings.fail_above)
