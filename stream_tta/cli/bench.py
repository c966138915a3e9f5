import json

from stream_tta.cli.flags import AsJson
from stream_tta.settings import BenchSettings


def bench(settings: BenchSettings, *, as_json: AsJson = False) -> None:
    from rich.console import Console

    from stream_tta.dashboard.speed import speed_report
    from stream_tta.dashboard.terminal import TerminalView
    from stream_tta.pipeline.bench import bench

    with TerminalView() as view:
        measured = bench(settings, view.progress)
    if as_json:
        print(json.dumps(measured, indent=2))
    else:
        Console().print(speed_report(measured))
