from typing import Annotated

import typer
from pydantic import Field

from stream_tta.settings.servers import SendSettings

Table = Annotated[str, typer.Argument(help="A CSV file with the columns id, sensor and truth.")]


class LabelsSettings(SendSettings):
    sensor: str | None = Field(default=None, min_length=1)
    """The sensor of the rows that name none."""
    bundle: str | None = None
    """Take truths as the names of this bundle's classes too, and check them."""


def main(settings: LabelsSettings, *, file: Table) -> None:
    from stream_tta.models.manifest import classes_of
    from stream_tta.producer.by_hand import send_labels

    sent = send_labels(settings, file, settings.sensor, classes_of(settings.bundle))
    print(f"Sent {sent:,} labels to {settings.name}.labels.")
