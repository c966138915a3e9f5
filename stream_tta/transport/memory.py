"""A log in this process: one partition, and no record kept once it has been read."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stream_tta.transport.log import Commit, Incoming, Outgoing, Polled, Topic


class MemoryLog:
    def __init__(self, saved: Mapping[str, Any] | None = None) -> None:
        saved = saved or {"ends": {}, "committed": [0]}
        self._unread: defaultdict[Topic, list[Incoming]] = defaultdict(list)
        self._ends: Counter[Topic] = Counter({Topic(t): end for t, end in saved["ends"].items()})
        self._committed = Commit(*saved["committed"])
        self._assigned = False

    def save(self) -> dict[str, Any]:
        """For when all has been read."""
        ends = {topic.value: end for topic, end in self._ends.items()}
        return {"ends": ends, "committed": list(self._committed)}

    def append(self, records: Iterable[Outgoing]) -> None:
        now = time.time_ns() // 10**6
        for topic, key, value, _ in records:
            self._unread[topic].append(Incoming(0, self._ends[topic], key, value, now))
            self._ends[topic] += 1

    def take(self, topic: Topic) -> list[Incoming]:
        return self._unread.pop(topic, [])

    def poll(self) -> Polled:
        if not self._assigned:
            self._assigned = True
            return Polled(assignment=frozenset({0}))
        return Polled(None, self.take(Topic.FRAMES), {0: self._ends[Topic.FRAMES]})

    def committed(self, partition: int) -> Commit:
        return self._committed

    def earliest(self, partition: int) -> int:
        return self._ends[Topic.FRAMES] - len(self._unread[Topic.FRAMES])

    def lag(self, positions: Mapping[int, int]) -> int | None:
        return len(self._unread[Topic.FRAMES])

    def seek(self, partition: int, offset: int) -> None:
        if offset != self.earliest(partition):
            raise ValueError(f"An in-process log is read once, in order, and not from {offset}")

    def pause(self, partition: int) -> None:
        raise ValueError("An in-process log is read once, in order, and cannot wait")

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, Commit]) -> None:
        self.append(records)
        self._committed = offsets[0]

    def recover(self) -> None:
        self._assigned = False
