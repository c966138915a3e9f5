"""The feeds' formats, and a store for them in memory. No model or count depends on a feed."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, TypeAdapter

KEPT_PREDICTIONS = 10_000
KEPT_MARKS = 200
"""Of each kind, for a partition."""
KEPT_CHANGES = 24
"""Of a sensor's frames to which adapting has given another answer."""
NONE_OFFERED = (-1, 0)
UNREADABLE_FRAMES = 5
"""In a row, after which a sensor is unreadable."""
ROLES = {"worker": "worker --bundle BUNDLE", "evaluator": "evaluate"}
"""With the command that starts each."""
STOPPED_SECONDS, STALLED_SECONDS = 20, 300
MarkKind = Literal["event", "snapshot"]


class StreamEntry(NamedTuple):
    """A prediction, with the place in the log that identifies it in any replay."""

    offset: int
    """Of the record that triggered it."""
    number: int
    """Among that record's predictions, from 1."""
    fields: Mapping[str, Any]


class TimelineMark(BaseModel):
    version: Literal[1] = 1
    kind: MarkKind
    name: str
    message: str
    sensor: str | None = None
    time: int | None
    """Of the latest frame that had been answered, in the frames' own time."""
    created: float
    """In seconds since 1970."""


class FramePreview(BaseModel):
    """A frame with its answer. The classes go by their names."""

    version: Literal[1] = 1
    id: str
    label: str
    confidence: float
    frozen_label: str | None
    jpeg: str | None
    """A thumbnail, in Base64."""


PREVIEWS = TypeAdapter(list[FramePreview])


class SensorActivity(BaseModel):
    """What the worker knows of a sensor, whether or not it has answered it."""

    version: Literal[1] = 1
    heard: float | None = None
    """When it last got one of its frames, in seconds since 1970."""
    sent: int | None = None
    """That frame's timestamp in Kafka."""
    gap: float = 0
    """The usual seconds between two, by those."""
    unreadable: int = 0
    """The latest so many were, for this `reason`."""
    reason: str = ""
    paused: bool | None = None
    time: int | None = None
    """The own time of its latest frame that could be read."""


class Pulse(BaseModel):
    """A role's latest sign of life in a partition."""

    version: Literal[1] = 1
    quiet: float = 0
    """Seconds since then."""
    stalled: float = 0
    """For how long it had then got no further."""
    listening: tuple[float, float] | None = None
    """From when until when a worker had been reading new records, in seconds since 1970."""

    @property
    def stopped(self) -> bool:
        return self.quiet > STOPPED_SECONDS or self.stalled > STALLED_SECONDS


class Posting(NamedTuple):
    previews: Mapping[str, bytes]
    """By sensor, its latest `PREVIEWS` as JSON."""
    marks: Sequence[TimelineMark]
    activity: Mapping[str, SensorActivity] = {}
    pulse: Pulse | None = None
    retired: Set[str] = frozenset()
    """Sensors whose entries are deleted first."""
    changed: Mapping[str, Sequence[FramePreview]] = {}
    """By sensor, for a run's report."""


class FeedStore:
    """One partition's feeds. This one serves a run, whose predictions go to a CSV file instead."""

    _posted = Posting({}, ())

    def append(self, entries: Sequence[StreamEntry]) -> None:
        """Offer the latest predictions to readers, without those that they were offered before."""

    def last_offered(self) -> tuple[int, int]:
        """The offset and the number of the latest prediction, or `NONE_OFFERED`."""
        return NONE_OFFERED

    def post(self, posting: Posting) -> None:
        """Replace these sensors' entries, and add the marks to the latest `KEPT_MARKS`."""
        marks = [*self._posted.marks, *posting.marks]
        kinds = ([mark for mark in marks if mark.kind == kind] for kind in get_args(MarkKind))
        kept = [mark for own in kinds for mark in own[-KEPT_MARKS:]]
        previews, activity = dict(self._posted.previews), dict(self.activity())
        for sensor in posting.retired:
            previews.pop(sensor, None)
            activity.pop(sensor, None)
        self._posted = Posting(
            *({**previews, **posting.previews}, kept, {**activity, **posting.activity}),
            posting.pulse,
            changed={**self._posted.changed, **posting.changed},
        )

    def activity(self) -> Mapping[str, SensorActivity]:
        return self._posted.activity

    def posted(self) -> Posting:
        return self._posted

    def clear(self) -> None:
        self._posted = Posting({}, ())
