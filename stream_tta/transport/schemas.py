"""A JSON Schema for each record, for clients in other languages."""

from typing import Any

from stream_tta.prediction import Prediction
from stream_tta.record import VERSION, Record
from stream_tta.transport import records

_SENT: list[type[Record]] = [
    *(records.Frame, records.Flush, records.Command, records.Adoption),
    *(records.Label, records.Replay, records.Skip),
]
_WRITTEN: list[type[Record]] = [Prediction, records.Event, records.DeadLetter]
_WITH_NO_KIND = (records.Frame, records.Label)


def schema_of(kind: type[Record]) -> dict[str, Any]:
    schema = kind.model_json_schema()
    fields = {"version": {"const": VERSION}, **schema["properties"]}
    if kind is records.Event:
        for variant in records.Event.__subclasses__():
            own = variant.model_json_schema()
            fields, schema = fields | own["properties"], own | schema
    required = schema.get("required", [])
    if kind in _WRITTEN:
        required = ["version", "kind", *required]
    elif kind not in _WITH_NO_KIND:
        required = ["kind", *required]
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | schema | {"properties": fields, "required": required}


def all_schemas() -> dict[str, dict[str, Any]]:
    """By the records' kinds."""
    return {kind.model_fields["kind"].default: schema_of(kind) for kind in (*_SENT, *_WRITTEN)}
