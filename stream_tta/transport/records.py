"""The records of every topic, as versioned maps in msgpack or JSON.

Their docstrings become the descriptions in schemas/. Sensors make predictions, so that record is
in prediction.py.
"""

import math
import re
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

import msgpack
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    JsonValue,
    ValidationError,
    WithJsonSchema,
)

from stream_tta.record import MAX_NAME_LENGTH, VERSION, Count, Name, Record
from stream_tta.transport import json_records

MAX_RECORD_BYTES = 16 * 2**20
MAX_MESSAGE_BYTES = MAX_RECORD_BYTES + 2**16
"""With room for what Kafka puts around a record."""
MAX_STANDS_FOR = 10**9
CLEAN = "clean"
NO_DOMAIN = "unknown"

Id = Annotated[Name, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Image = Annotated[bytes, WithJsonSchema({"type": "string", "contentEncoding": "base64"})]
Region = Annotated[list[FiniteFloat], Field(min_length=4, max_length=4)]
Time = Annotated[Count, BeforeValidator(lambda value: _milliseconds(value))]
Action = Literal["freeze", "resume", "reset", "rollback", "retire", "snapshot"]


_LOOKS = {
    rb'(\xef\xbb\xbf)?\s*\[\s*["{\d]': "a JSON array",
    rb'"?(data:image/|/9j/|iVBOR|UklGR)': "an image in Base64",
    rb"\0\0\0\x01[\x27\x40\x41\x61\x65\x67]": "H.264 or H.265 video",
    rb"(?s)....ftyp": "an MP4, HEIC or AVIF file",
    rb"(?s)\0\0[\0-\x10]..": "a Schema Registry record, with Confluent's 5 bytes in front",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"\x93NUMPY": "a NumPy file",
    rb"\x1f\x8b": "gzip",
}
"""What people send by mistake, by its first bytes."""


class BadRecordError(ValueError):
    """A record that we cannot use. The message is the reason: its kind, a colon, and details."""


def _milliseconds(time: object) -> object:
    """As languages without integers pack a time, or as msgpack's own type."""
    if isinstance(time, msgpack.Timestamp):
        return time.to_unix_nano() // 10**6
    return round(time) if isinstance(time, float) and math.isfinite(time) else time


class Frame(Record):
    """An image to answer, in the frames topic. The record's key is its sensor's name, in UTF-8."""

    kind: Literal["frame"] = "frame"
    id: Id | None = None
    """By default the header `id`, or else PARTITION@OFFSET."""
    time: Time | None = None
    """In milliseconds since 1970. By default, the record's timestamp."""
    shape: list[int] | None = None
    image: Image
    """An image file or, with a shape of height, width and 3, raw RGB."""
    region: Region | None = None
    """The part to answer, in pixels of the upright image: left, top, width and height."""
    once: bool = False
    """If the sensor has lately had this id, the frame is not answered or learned from again."""


class Flush(Record):
    """Answer the sensor's waiting frames, though their batch is not full."""

    kind: Literal["flush"] = "flush"


class Command(Record):
    """What an operator tells a sensor. It takes effect between the frames that it lies between."""

    kind: Literal["command"] = "command"
    action: Action
    """freeze, resume, reset, rollback, retire, or snapshot to save its partition at once."""


class Adoption(Record):
    """From `sensor rename`: the sensor takes over a model, which waits in Redis."""

    kind: Literal["adoption"] = "adoption"
    former_name: Name
    settings: dict[str, JsonValue]
    chunks: list[Name] = Field(min_length=1)
    """The model's former name, its settings, and the hashes of its parts."""
    former_partition: int = Field(default=0, ge=0, lt=2**31)
    former_offset: int = Field(default=0, ge=0, lt=2**63)
    """Its frames under the former name lie before this. They warm it for an upgrade."""


class Label(Record):
    """A frame's true class, in the labels topic. Its key and partition are those of the frame."""

    kind: Literal["label"] = "label"
    id: Id
    truth: Count
    """The frame, and the number of its class."""
    domain: Name = NO_DOMAIN
    severity: float = Field(default=0, allow_inf_nan=False)
    """The frame's conditions, by which errors are split."""
    late: bool = False
    """Sent after the fact: if its prediction is not found, it is more likely gone than to come."""
    window: Annotated[Count, Field(gt=0)] | None = None
    """Score the sensor in windows of so many milliseconds of its frames' time."""
    stands_for: float | None = Field(default=None, ge=1, le=MAX_STANDS_FOR)
    """So many frames, of which this one was drawn at random."""
    time: Time | None = None
    """The frame's own. If it is given, the label is for no other frame with the same id."""


class Replay(Record):
    """Opens a replay's labels, and says what is being replayed."""

    kind: Literal["replay"] = "replay"
    manifest: dict[str, JsonValue]
    """Its settings."""


class Skip(Record):
    """Among the labels: the producer had no frame to send."""

    kind: Literal["skip"] = "skip"
    reason: Literal["damaged", "overrun", "outage"]
    """damaged, overrun or outage."""
    position: Count | None = None
    """The lost frame's number among the sensor's frames. It shows which were lost in a row."""
    time: Time | None = None
    """The lost frame's, in milliseconds."""


class Alert(BaseModel):
    """That something has gone wrong, or that it is over."""

    id: str
    """The same whenever this is sent. Its part before the hyphen pairs the two states."""
    sensor: str | None
    kind: str
    state: Literal["firing", "resolved"]
    time: int
    message: str


class Event(Record):
    """What has happened to a sensor, or to a partition."""

    kind: Literal["event"] = "event"
    event: str
    partition: int
    offset: int
    message: str
    sensor: str | None = None
    """Its name, its place among the frames, and its description."""


class AlertEvent(Event):
    alert: dict[str, JsonValue]
    """Of the event `alert`: what the webhook gets."""


class RetireEvent(Event):
    last_answer: int = -1
    """Of `retire`: the offset of the frame that the partition answered last before it."""


class RepeatEvent(Event):
    prediction: dict[str, JsonValue] | None = None
    """Of `repeated`: the frame's first answer, unless a change of bundle has lost it."""


class SkipEvent(Event):
    ids: list[str] = Field(default_factory=list)
    """Of `skipped`: the frames that were too stale to answer."""


class DeadLetter(Record):
    """Why the record at this place in the frames topic was refused. It has its key and headers."""

    kind: Literal["dead-letter"] = "dead-letter"
    partition: int
    offset: int
    reason: str
    """The place, and what was wrong."""


R = TypeVar("R", bound=Record)


def unpack(value: bytes | None, *kinds: type[R]) -> R:
    """Read a record of one of these kinds. One that names no kind is of the first."""
    fields = unpack_map(value)
    version = fields.get("version")
    if type(version) is not int or version != VERSION:
        shown = version if isinstance(version, int | None) else type(version).__name__
        raise BadRecordError(f"unknown version: {shown}, where {VERSION} is expected")
    names = _names_of(kinds)
    name = fields.get("kind", names[0])
    if name not in names:
        raise BadRecordError(f"unknown kind: expected {' or '.join(names)}")
    try:
        return kinds[names.index(name)].model_validate(fields)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise BadRecordError(f"bad {name}: {first['loc'][0]}: {first['msg']}") from error


@cache
def _names_of(kinds: tuple[type[Record], ...]) -> list[str]:
    return [kind.model_fields["kind"].default for kind in kinds]


def unpack_map(value: bytes | None) -> dict[str, Any]:
    if json_records.START.match(content := checked_value(value)):
        try:
            return json_records.from_json(content)
        except ValueError as error:
            raise BadRecordError(f"bad JSON: {error}") from error
    with suppress(ValueError, TypeError):
        fields = msgpack.unpackb(content, max_array_len=10_000, max_map_len=10_000)
        if isinstance(fields, dict):
            return fields
    raise BadRecordError(f"undecodable: not a map in JSON or msgpack{likeness(content)}")


def likeness(value: bytes) -> str:
    """To end a reason with."""
    looks = (kind for start, kind in _LOOKS.items() if re.match(start, value[:100]))
    return next((f"; it looks like {kind}" for kind in looks), "")


def checked_value(value: bytes | None) -> bytes:
    if value is None:
        raise BadRecordError("null value")
    if not value:
        raise BadRecordError("empty value")
    if len(value) > MAX_RECORD_BYTES:
        raise BadRecordError(f"oversized: {len(value):,} bytes, over {MAX_RECORD_BYTES:,}")
    return value


def read_name(what: str, raw: bytes | None) -> str:
    """A sensor's name from a key, or an id from a header."""
    if not raw or len(raw) > MAX_NAME_LENGTH:
        raise BadRecordError(f"bad {what}: it must be 1 to {MAX_NAME_LENGTH} bytes long")
    try:
        return raw.decode()
    except UnicodeDecodeError as error:
        raise BadRecordError(f"bad {what}: it is not UTF-8") from error
