"""What the roles need of a log, whichever kind it is."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from stream_tta.errors import UsageError


class Topic(StrEnum):
    FRAMES = "frames"
    LABELS = "labels"
    PREDICTIONS = "predictions"
    EVENTS = "events"
    DEAD_LETTERS = "dead-letters"


OUTPUTS = (Topic.PREDICTIONS, Topic.EVENTS, Topic.DEAD_LETTERS)
"""The topics that workers write."""
FRAME_HEADER = "frame-offset"
"""Of a prediction: where its frame lies, in the frames topic's partition of the same number."""
RECEIPT_HEADER = "committed"
ALERT_HEADER = "alert"
"""Of the events that are an evaluator's, and so no sign of a commit."""


class Group(StrEnum):
    """A pipeline's consumer groups."""

    PRODUCER = "producer"
    WORKERS = "workers"
    EVALUATORS = "evaluators"


class Outgoing(NamedTuple):
    topic: Topic
    key: bytes | None
    value: bytes
    partition: int | None = None
    """None leaves it to the key."""
    headers: Sequence[tuple[str, bytes]] = ()


class Incoming(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int
    """When the record was sent, in milliseconds since 1970."""
    headers: Sequence[tuple[str, bytes | None]] = ()


class Commit(NamedTuple):
    offset: int
    """The next unread one."""
    note: str = ""


class Origin(NamedTuple):
    """Of the frames topic."""

    id: str
    """Another topic of the same name has another."""
    partitions: int


class Receipt(NamedTuple):
    """What a partition's latest output says of its commit. It outlasts the group's offsets."""

    time: int = 0
    """In milliseconds since 1970, or 0 if all the outputs have been deleted."""
    offset: int = 0
    origin: str = ""
    """Its id. A stored note may lack this and the offset."""


class Polled(NamedTuple):
    assignment: frozenset[int] | None = None
    """All the reader's partitions, if they were assigned anew. Each is silent until `seek`."""
    records: Sequence[Incoming] = ()
    positions: Mapping[int, int] = {}
    """The next unread offsets, which can lie past the last record's."""
    rebalancing: bool = False
    """Whether the partitions are being assigned, so that for now none is the reader's."""


class Progress(NamedTuple):
    """How a role stands in the topic that it reads, for its health checks."""

    positions: Mapping[int, int]
    blocked: str | None
    """Why it cannot work, if it cannot."""
    impaired: str | None
    """What is amiss, though it works."""


WAITING = "It is waiting for its partitions"


class RecordTooLargeError(UsageError):
    """For its topic."""


class LogError(Exception):
    """The log failed, or did not answer in time. A commit may or may not have happened."""


class WorkerLog(Protocol):
    """One worker's view: its share of the frames topic, and transactions to answer in."""

    def poll(self, patient: bool = True) -> Polled:
        """If `patient`, it waits a moment for records."""

    def origin(self) -> Origin:
        """Ask after each assignment, and before any commit."""

    def committed(self, partition: int) -> Commit | None:
        """None if there has been no commit, or the log has forgotten it."""

    def receipt(self, partition: int) -> Receipt | None:
        """None if the partition has never had an output."""

    def earliest(self, partition: int) -> int:
        """The first offset that the log still holds."""

    def lag(self, positions: Mapping[int, int]) -> int | None:
        """How many offsets lie past these positions, if the log can say."""

    def read(self, partition: int, start: int, end: int) -> Iterator[Incoming]:
        """What it still holds between two offsets, whoever has the partition."""

    def seek(self, partition: int, offset: int) -> None: ...

    def pause(self, partition: int) -> None:
        """Until the next `seek`."""

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, Commit]) -> None:
        """Write all of it or none. It fails if the partitions have been assigned to another."""

    def recover(self) -> None:
        """Start again after a `LogError`: a later poll brings the assignment anew."""
