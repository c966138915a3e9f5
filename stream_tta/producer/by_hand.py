"""What an operator sends into a running pipeline: labels from a file, and commands to a sensor."""

import uuid
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from stream_tta.data.label_table import read_label_table
from stream_tta.errors import UsageError
from stream_tta.settings.servers import SendSettings
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.records import Action, BadRecordError, Command, Label, read_name
from stream_tta.transport.topics import count_partitions
from stream_tta.transport.transactions import Transactions

_RECORDS_AT_ONCE = 5000


def send_labels(
    settings: SendSettings, path: str, sensor: str | None, classes: Sequence[str] | None
) -> int:
    """Check the whole file, and only then send it. Returns the number of labels."""
    records = []
    for row in read_label_table(Path(path).expanduser(), sensor, classes):
        if row.period:
            raise UsageError(
                f"{path}, line {row.line}: a range of time needs the footage, to find its frames. "
                "Give ids, or give this file to 'produce --footage' as --labels."
            )
        fields = {name: value for name, value in row._asdict().items() if value is not None}
        try:
            value = Label.model_validate(fields | {"late": True}).pack()
        except ValidationError as error:
            column = error.errors()[0]["loc"][0]
            raise UsageError(f"{path}, line {row.line}: the {column} is too long.") from error
        records.append(Outgoing(Topic.LABELS, _key(row.sensor), value, settings.partition))
    _send(settings, records)
    return len(records)


def send_command(settings: SendSettings, sensor: str, action: Action) -> None:
    value = Command(action=action).pack()
    _send(settings, [Outgoing(Topic.FRAMES, _key(sensor), value, settings.partition)])


def _key(sensor: str) -> bytes:
    key = sensor.encode(errors="surrogateescape")
    try:
        read_name("sensor's name", key)
    except BadRecordError as error:
        raise UsageError(f"Cannot use {sensor[:50]!r}, a {error}.") from error
    return key


def _send(settings: SendSettings, records: Sequence[Outgoing]) -> None:
    cluster = Cluster(settings)
    partitions = count_partitions(cluster, [records[0].topic])
    if (settings.partition or 0) >= partitions:
        raise UsageError(f"{settings.name} has no such --partition. Give 0 to {partitions - 1}.")
    with closing(Transactions(cluster, f"operator.{uuid.uuid4().hex}")) as transactions:
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            transactions.commit(records[start : start + _RECORDS_AT_ONCE], {}, None)
