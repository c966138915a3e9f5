import json

from stream_tta.cli.flags import AsJson
from stream_tta.settings import ExportSettings, RedisSettings


def show(settings: RedisSettings, *, as_json: AsJson = False) -> None:
    """List the snapshots that Redis holds."""
    from rich.console import Console

    from stream_tta.dashboard.tables import snapshots_table
    from stream_tta.pipeline.snapshots import list_snapshots

    snapshots = list_snapshots(settings)
    if as_json:
        print(json.dumps(snapshots, indent=2))
    elif snapshots:
        Console().print(snapshots_table(snapshots))
    else:
        print(f"Redis holds no snapshot of {settings.name}.")


def export(settings: ExportSettings) -> None:
    """Write the adapted student and teacher as plain PyTorch files."""
    from stream_tta.dashboard.terminal import TerminalView
    from stream_tta.pipeline.export import export_snapshots

    with TerminalView() as view:
        files = export_snapshots(settings, view.progress)
    print(*files, sep="\n")


COMMANDS = {"list": show, "export": export}
