"""What the roles need of a log, whichever kind it is."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol


class Topic(StrEnum):
    FRAMES = "frames"
    LABELS = "labels"
    PREDICTIONS = "predictions"
    EVENTS = "events"
    DEAD_LETTERS = "dead-letters"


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


class LogError(Exception):
    """The log failed, or did not answer in time. A commit may or may not have happened."""


class WorkerLog(Protocol):
    """One worker's view: its share of the frames topic, and transactions to answer in."""

    def poll(self) -> Polled: ...

    def committed(self, partition: int) -> Commit: ...

    def earliest(self, partition: int) -> int:
        """The first offset that the log still holds."""

    def lag(self, positions: Mapping[int, int]) -> int | None:
        """How many offsets lie past these positions, if the log can say."""

    def seek(self, partition: int, offset: int) -> None: ...

    def pause(self, partition: int) -> None:
        """Until the next `seek`."""

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, Commit]) -> None:
        """Write all of it or none. It fails if the partitions have been assigned to another."""

    def recover(self) -> None:
        """Start again after a `LogError`: a later poll brings the assignment anew."""
