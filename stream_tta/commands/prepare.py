from pathlib import Path

from stream_tta.models.manifest import default_folder, read_manifest
from stream_tta.progress import OnProgress, silent
from stream_tta.reporting.tables import blocks_table
from stream_tta.reporting.terminal import TerminalView, show
from stream_tta.settings.preparation import PreparationSettings


class PrepareSettings(PreparationSettings):
    out: Path | None = None
    """The bundle's folder. By default, checkpoints/MODEL."""


def prepare(settings: PrepareSettings, progress: OnProgress = silent) -> Path:
    """Write a bundle, in place of any that is there, and return its folder."""
    from stream_tta.models.threads import using_threads
    from stream_tta.preparation.bundle import write_bundle

    out = (settings.out or default_folder(settings.model)).expanduser()
    with using_threads(settings.threads):
        write_bundle(settings, out, progress)
    return out


def main(settings: PrepareSettings) -> None:
    with TerminalView() as view:
        folder = prepare(settings, view.progress)
    manifest = read_manifest(folder)
    show(blocks_table(manifest.blocks))
    if (accuracy := manifest.preparation.get("clean_accuracy")) is not None:
        print(f"Clean accuracy on the source images: {accuracy:.1f}%.")
    print(f"Wrote the bundle to {folder}.")
