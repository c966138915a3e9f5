import json

from stream_tta.cli.flags import AsJson
from stream_tta.cli.gate import gate
from stream_tta.settings import StatusSettings


def status(settings: StatusSettings, *, as_json: AsJson = False) -> None:
    from rich.console import Console

    from stream_tta.dashboard.tables import results_report
    from stream_tta.pipeline.status import status

    results = status(settings)
    if as_json:
        print(json.dumps(results, indent=2))
    else:
        Console().print(results_report(results))
    gate(results, settings.fail_above)
