"""Writes alerts among a pipeline's events."""

from stream_tta.transport.json_records import to_json
from stream_tta.transport.log import ALERT_HEADER, Outgoing, Topic
from stream_tta.transport.records import Alert, AlertEvent


def alert_record(partition: int, alert: Alert, record_format: str) -> Outgoing:
    facts = alert.model_dump(include={"sensor", "message"})
    event = AlertEvent(
        event="alert", partition=partition, offset=0, **facts, alert=alert.model_dump()
    )
    value = to_json(event.pack()) if record_format == "json" else event.pack()
    key = alert.sensor.encode() if alert.sensor else None
    return Outgoing(Topic.EVENTS, key, value, partition, [(ALERT_HEADER, alert.id.encode())])
