from stream_tta.settings import PrepareSettings


def prepare(settings: PrepareSettings) -> None:
    from rich.console import Console

    from stream_tta.dashboard.tables import blocks_table
    from stream_tta.dashboard.terminal import TerminalView
    from stream_tta.models.manifest import read_manifest
    from stream_tta.pipeline.prepare import prepare

    with TerminalView() as view:
        folder = prepare(settings, view.progress)
    manifest = read_manifest(folder)
    Console().print(blocks_table(manifest.blocks))
    if (accuracy := manifest.preparation.get("clean_accuracy")) is not None:
        print(f"Clean accuracy on the source images: {accuracy:.1f}%.")
    print(f"Wrote the bundle to {folder}.")
