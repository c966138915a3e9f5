"""A log in this process. It rewinds, pauses and aborts as Kafka does, and needs no server."""

import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from stream_tta.transport.log import (
    Commit,
    Incoming,
    LogError,
    Origin,
    Outgoing,
    Polled,
    Receipt,
    Topic,
)


class MemoryTopics:
    """The broker's part."""

    def __init__(self, partitions: int = 1) -> None:
        self.id, self.partitions = "memory", partitions
        self.receipts: dict[int, Receipt] = {}
        self.commits: dict[int, Commit] = {}
        self.owner: object = None
        """Of all the partitions: the last to join."""
        self.ends: Counter[tuple[Topic, int]] = Counter()
        self.starts: Counter[tuple[Topic, int]] = Counter()
        self._records: defaultdict[tuple[Topic, int], list[Incoming]] = defaultdict(list)

    def append(self, records: Iterable[Outgoing], *, abort: bool = False) -> None:
        """An aborted record takes an offset, and no reader sees it."""
        now = time.time_ns() // 10**6
        for topic, key, value, chosen, headers in records:
            number = zlib.crc32(key or b"") % self.partitions if chosen is None else chosen
            if not abort:
                record = Incoming(number, self.ends[topic, number], key, value, now, headers)
                self._records[topic, number].append(record)
            self.ends[topic, number] += 1

    def read(self, topic: Topic, partition: int = 0, start: int = 0) -> list[Incoming]:
        return [record for record in self._records[topic, partition] if record.offset >= start]

    def delete_before(self, topic: Topic, partition: int, offset: int) -> None:
        self._records[topic, partition] = self.read(topic, partition, offset)
        self.starts[topic, partition] = offset

    def take(self, topic: Topic) -> list[Incoming]:
        """Read the first partition, and delete what was read."""
        records = self.read(topic)
        self.delete_before(topic, 0, self.ends[topic, 0])
        return records

    def go_on_from(self, commit: Commit) -> None:
        """For the first partition, whose frames until then are kept elsewhere."""
        self.commits[0] = commit
        self.starts[Topic.FRAMES, 0] = self.ends[Topic.FRAMES, 0] = commit.offset

    def save(self) -> dict[str, Any]:
        """The first partition's place, for when all its records have been taken."""
        ends = {topic.value: self.ends[topic, 0] for topic in Topic}
        return {"ends": ends, "committed": list(self.commits[0])}

    def load(self, saved: Mapping[str, Any]) -> None:
        self.commits[0] = Commit(*saved["committed"])
        for topic, end in saved["ends"].items():
            self.starts[Topic(topic), 0] = self.ends[Topic(topic), 0] = end


class MemoryLog:
    """One worker's view of the topics: a `WorkerLog`."""

    def __init__(self, topics: MemoryTopics) -> None:
        self._topics = topics
        self._positions: dict[int, int] | None = None
        """Of the partitions that are not paused. None until it has joined."""

    def poll(self, patient: bool = True) -> Polled:
        topics = self._topics
        if self._positions is None:
            topics.owner, self._positions = self, {}
            return Polled(frozenset(range(topics.partitions)))
        if topics.owner is not self:
            return Polled(rebalancing=True)
        if any(at < self.earliest(number) for number, at in self._positions.items()):
            raise LogError("the records that were to be read have been deleted")
        records = [r for n, at in self._positions.items() for r in topics.read(Topic.FRAMES, n, at)]
        self._positions = {number: topics.ends[Topic.FRAMES, number] for number in self._positions}
        return Polled(None, records, dict(self._positions))

    def origin(self) -> Origin:
        return Origin(self._topics.id, self._topics.partitions)

    def committed(self, partition: int) -> Commit | None:
        return self._topics.commits.get(partition)

    def receipt(self, partition: int) -> Receipt | None:
        return self._topics.receipts.get(partition)

    def earliest(self, partition: int) -> int:
        return self._topics.starts[Topic.FRAMES, partition]

    def lag(self, positions: Mapping[int, int]) -> int | None:
        return sum(self._topics.ends[Topic.FRAMES, n] - at for n, at in positions.items())

    def read(self, partition: int, start: int, end: int) -> Iterator[Incoming]:
        return (r for r in self._topics.read(Topic.FRAMES, partition, start) if r.offset < end)

    def seek(self, partition: int, offset: int) -> None:
        self._reading()[partition] = offset

    def pause(self, partition: int) -> None:
        self._reading().pop(partition, None)

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, Commit]) -> None:
        self._topics.append(records, abort=self._topics.owner is not self)
        self._reading()
        self._topics.commits |= offsets
        for number in offsets.keys() & {record.partition for record in records}:
            now = time.time_ns() // 10**6
            self._topics.receipts[number] = Receipt(now, offsets[number].offset, self._topics.id)

    def _reading(self) -> dict[int, int]:
        if self._positions is None or self._topics.owner is not self:
            raise LogError("the partitions are not ours")
        return self._positions

    def recover(self) -> None:
        self._positions = None
        if self._topics.owner is self:
            self._topics.owner = None
