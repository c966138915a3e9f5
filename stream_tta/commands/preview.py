from pathlib import Path

from pydantic import Field

from stream_tta.settings import StreamSettings


class PreviewSettings(StreamSettings):
    out: Path = Field(title="FILE.png")
    """The PNG file to write."""


def preview(settings: PreviewSettings) -> Path:
    """Write a PNG of the first few sensors, each looking at one image throughout."""
    from stream_tta.files import staged_file
    from stream_tta.reporting.contact_sheet import draw_scenario
    from stream_tta.scenarios.stream import Stream

    title = f"{Path(settings.scenario).name} on {Path(settings.data).name}"
    with staged_file(settings.out, ".png") as draft:
        draw_scenario(Stream(settings), title, draft)
    return settings.out.expanduser()


def main(settings: PreviewSettings) -> None:
    print(f"Wrote {preview(settings)}.")
