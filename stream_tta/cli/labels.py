from typing import Annotated

import typer

from stream_tta.settings import LabelsSettings

Table = Annotated[str, typer.Argument(help="A CSV file with the columns id, sensor and truth.")]


def labels(settings: LabelsSettings, *, file: Table) -> None:
    from stream_tta.pipeline.send import send_labels

    print(f"Sent {send_labels(settings, file):,} labels to {settings.name}.labels.")
