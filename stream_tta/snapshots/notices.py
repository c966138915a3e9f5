"""What a worker leaves in its store for the dashboard. No answer or count depends on it."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, TypeAdapter

KEPT_NOTICES = 200
"""Of each kind, for a partition."""
NoticeKind = Literal["event", "snapshot"]


class Notice(BaseModel):
    version: Literal[1] = 1
    kind: NoticeKind
    name: str
    message: str
    sensor: str | None = None
    time: int | None
    """Of the latest frame that had been answered, in the frames' own time."""
    created: float
    """In seconds since 1970."""


class Sight(BaseModel):
    """A frame with its answer. The classes go by their names."""

    version: Literal[1] = 1
    id: str
    label: str
    confidence: float
    frozen_label: str | None
    jpeg: str | None
    """A thumbnail, in Base64."""


SIGHTS = TypeAdapter(list[Sight])


class Posting(NamedTuple):
    sights: Mapping[str, bytes]
    """By sensor, its latest `SIGHTS` as JSON."""
    notices: Sequence[Notice]
