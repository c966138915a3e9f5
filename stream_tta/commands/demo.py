from pathlib import Path

from pydantic import Field

from stream_tta.commands import run


class DemoSettings(run.RunSettings):
    COMMAND = "demo"

    bundle: str = "sample"
    """A folder made by 'stream-tta prepare', its name in checkpoints/, its --model, or sample."""
    data: str = "sample"
    """The images, as for 'stream-tta run'."""
    per_segment: int | None = Field(default=400, ge=1)
    """Images for each corruption and severity."""
    out: Path = Path("runs/demo")
    """The folder for report.html, results.json, predictions.csv and the final snapshot."""


def main(settings: DemoSettings) -> None:
    run.main(settings)
