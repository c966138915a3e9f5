"""What an operator sends into a running pipeline: labels from a file, and commands to a sensor."""

import logging
import uuid
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from stream_tta.data.label_table import read_label_table
from stream_tta.errors import UsageError
from stream_tta.producer.roster import find_sensors
from stream_tta.settings.servers import SendSettings
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.records import Action, BadRecordError, Command, Label, read_name
from stream_tta.transport.topics import count_partitions
from stream_tta.transport.transactions import Transactions

log = logging.getLogger(__name__)

_RECORDS_AT_ONCE = 5000
_MOST_WARNINGS = 5


def send_labels(
    settings: SendSettings, path: str, sensor: str | None, classes: Sequence[str] | None
) -> int:
    """Check the whole file, and only then send it. Returns the number of labels."""
    labels = []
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
        labels.append((row.sensor, key_of(row.sensor), value))
    count_partitions(cluster := Cluster(settings), [Topic.LABELS])
    roster = find_sensors(settings, cluster, names := {name for name, *_ in labels})
    for name in sorted(names - roster.places.keys())[:_MOST_WARNINGS]:
        try:
            roster.check(name)
        except UsageError as error:  # a label may come before its frame
            log.warning("%s Its labels will wait for their frames.", error)
    places = {name: roster.place_of(name) for name in names}
    send(cluster, [Outgoing(Topic.LABELS, key, value, places[n]) for n, key, value in labels])
    return len(labels)


def send_command(settings: SendSettings, sensors: Sequence[str], action: Action) -> None:
    """To all of them, or if one is unknown to none."""
    cluster, keys, value = (
        Cluster(settings),
        list(map(key_of, sensors)),
        Command(action=action).pack(),
    )
    roster = find_sensors(settings, cluster, sensors)
    for sensor in sensors:
        roster.check(sensor)
    places = map(roster.place_of, sensors)
    send(
        cluster,
        [Outgoing(Topic.FRAMES, key, value, n) for key, n in zip(keys, places, strict=True)],
    )


def key_of(sensor: str) -> bytes:
    key = sensor.encode(errors="surrogateescape")
    try:
        read_name("sensor's name", key)
    except BadRecordError as error:
        raise UsageError(f"Cannot use {sensor[:50]!r}, a {error}.") from error
    return key


def send(cluster: Cluster, records: Sequence[Outgoing]) -> None:
    with closing(Transactions(cluster, f"operator.{uuid.uuid4().hex}")) as transactions:
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            transactions.commit(records[start : start + _RECORDS_AT_ONCE], {}, None)
