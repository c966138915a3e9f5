import json
from contextlib import suppress
from typing import Annotated

import typer

from stream_tta.settings import TailSettings

TopicName = Annotated[
    str, typer.Argument(help="frames, labels, predictions, events or dead-letters.")
]


def tail(settings: TailSettings, *, topic: TopicName = "predictions") -> None:
    from stream_tta.pipeline.tail import tail

    with suppress(*([KeyboardInterrupt] if settings.follow else [])):
        for record in tail(settings, topic):
            print(json.dumps(record), flush=True)
