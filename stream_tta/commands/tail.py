import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import typer

from stream_tta.errors import unknown_name
from stream_tta.settings import KafkaSettings
from stream_tta.transport.log import Topic
from stream_tta.transport.records import BadRecordError, unpack_map

_MAX_DEPTH = 20

TopicName = Annotated[
    str, typer.Argument(help="frames, labels, predictions, events or dead-letters.")
]


class TailSettings(KafkaSettings):
    follow: bool = False
    """Do not stop at the end of the topic, but wait for more."""


def tail(settings: TailSettings, topic: str) -> Iterator[dict[str, Any]]:
    """Each record's fields, with its place in the log under "record". Bytes become their count."""
    from stream_tta.transport.cluster import Cluster
    from stream_tta.transport.reading import read_topic

    names = [known.value for known in Topic]
    short = topic.removeprefix(f"{settings.name}.")
    if short not in names:
        raise unknown_name("topic", topic, names)
    for record in read_topic(Cluster(settings), Topic(short), follow=settings.follow):
        try:
            fields = unpack_map(record.value)
        except BadRecordError:
            fields = {"value": record.value}
        place = {
            "partition": record.partition,
            "offset": record.offset,
            "key": None if record.key is None else record.key.decode(errors="backslashreplace"),
            "timestamp": record.timestamp,
        }
        yield _plain(fields) | {"record": place}


def _plain(value: object, depth: int = 0) -> Any:
    match value:
        case bytes():
            return {"bytes": len(value)}
        case dict() if depth < _MAX_DEPTH:
            return {str(key): _plain(item, depth + 1) for key, item in value.items()}
        case list() if depth < _MAX_DEPTH:
            return [_plain(item, depth + 1) for item in value]
        case float() if not math.isfinite(value):
            return None
        case None | int() | float() | str():
            return value
    return f"<{type(value).__name__}>"


def main(settings: TailSettings, *, topic: TopicName = "predictions") -> None:
    with suppress(*([KeyboardInterrupt] if settings.follow else [])):
        for record in tail(settings, topic):
            print(json.dumps(record), flush=True)
