"""The feeds' formats, and a store for them in memory. No model or count depends on a feed."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, TypeAdapter

KEPT_PREDICTIONS = 10_000
KEPT_MARKS = 200
"""Of each kind, for a partition."""
NONE_OFFERED = (-1, 0)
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


class Posting(NamedTuple):
    previews: Mapping[str, bytes]
    """By sensor, its latest `PREVIEWS` as JSON."""
    marks: Sequence[TimelineMark]


class FeedStore:
    """One partition's feeds. This one serves a run, whose predictions go to a CSV file instead."""

    _posted = Posting({}, ())

    def append(self, entries: Sequence[StreamEntry]) -> None:
        """Offer the latest predictions to readers, without those that they were offered before."""

    def last_offered(self) -> tuple[int, int]:
        """The offset and the number of the latest prediction, or `NONE_OFFERED`."""
        return NONE_OFFERED

    def post(self, posting: Posting) -> None:
        """Replace these sensors' previews, and add the marks to the latest `KEPT_MARKS`."""
        marks = [*self._posted.marks, *posting.marks]
        kinds = ([mark for mark in marks if mark.kind == kind] for kind in get_args(MarkKind))
        kept = [mark for own in kinds for mark in own[-KEPT_MARKS:]]
        self._posted = Posting({**self._posted.previews, **posting.previews}, kept)

    def posted(self) -> Posting:
        return self._posted

    def clear(self) -> None:
        self._posted = Posting({}, ())
