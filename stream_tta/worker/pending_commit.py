"""What a partition's records have triggered since its last commit."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_tta.adaptation.reporter import AnsweredBatch
from stream_tta.feeds.store import StreamEntry
from stream_tta.prediction import is_changed
from stream_tta.record import Record
from stream_tta.transport.log import FRAME_HEADER, Commit, Incoming, Outgoing, Topic
from stream_tta.transport.records import DeadLetter, Event, RepeatEvent, SkipEvent
from stream_tta.worker.dashboard_feed import SHOWN, Retired, Seen
from stream_tta.worker.dead_letters import Refusal
from stream_tta.worker.decoder import baggage_of

log = logging.getLogger(__name__)

_IDS_IN_AN_EVENT = 500


@dataclass
class PendingCommit:
    """One partition's share of a transaction, and what is told once that has succeeded."""

    replayed_until: int
    """What a record below this offset triggers, the log has already. Redis may not."""
    commit: Commit = field(default_factory=lambda: Commit(0))
    records: list[Outgoing] = field(default_factory=list)
    entries: list[StreamEntry] = field(default_factory=list)
    shown: list[Seen | Event | Retired] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    triggers: list[int] = field(default_factory=list)
    """When each record that completed a batch was sent."""
    skipped: dict[str, list[tuple[Incoming, str]]] = field(default_factory=dict)
    """Each sensor's stale frames, with their ids."""
    updates: int = 0
    rollbacks: int = 0
    committed_at: float = 0
    """In seconds since 1970."""

    def add_answers(self, record: Incoming, sensor: str, batch: AnsweredBatch) -> None:
        """One record can complete several batches, whose answers are numbered on."""
        fresh, last = record.offset >= self.replayed_until, self.entries[-1:]
        earlier = last[0][1] if last and last[0][0] == record.offset else 0
        if fresh and not earlier and record.timestamp >= 0:
            self.triggers.append(record.timestamp)
        seen = list(zip(batch.answers, batch.frames, strict=True))
        for number, (prediction, frame) in enumerate(seen, start=earlier + 1):
            self.entries.append(StreamEntry(record.offset, number, vars(prediction)))
            headers = [*map(tuple, frame.baggage), (FRAME_HEADER, b"%d" % frame.position)]
            self._send(Topic.PREDICTIONS, record, record.key, prediction, headers)
        self.shown += [*(one for one in seen[:-SHOWN] if is_changed(one[0])), *seen[-SHOWN:]]
        self.updates += fresh and batch.updated
        self.rollbacks += fresh and "guard_rollback" in batch.news
        for kind, text in batch.news.items():
            self.add_event(record, sensor, kind, text)

    def add_event(
        self,
        record: Incoming,
        sensor: str,
        name: str,
        news: str,
        kind: type[Event] = Event,
        again: list[Event] | None = None,
        **more: Any,
    ) -> None:
        """A replay sends none. One that is news even then is added to `again`."""
        event = _event(kind, record, sensor, name, news, **more)
        if record.offset >= self.replayed_until:
            log.warning("%s", event.message)
            self.shown.append(event)
            self._send(Topic.EVENTS, record, record.key, event, baggage_of(record))
        elif again is not None:
            again.append(event)

    def add_repeat(self, record: Incoming, sensor: str, first: dict[str, Any] | None) -> None:
        news = "has sent a frame again"
        event = _event(RepeatEvent, record, sensor, "repeated", news, prediction=first)
        self._send(Topic.EVENTS, record, record.key, event, baggage_of(record))

    def add_skipped(self, record: Incoming, sensor: str, id: str) -> None:
        if record.offset >= self.replayed_until:
            self.skipped.setdefault(sensor, []).append((record._replace(value=None), id))

    def report_skipped(self) -> None:
        for sensor, frames in self.skipped.items():
            for start in range(0, len(frames), _IDS_IN_AN_EVENT):
                records, ids = zip(*frames[start : start + _IDS_IN_AN_EVENT], strict=True)
                news = f"is behind, and has skipped {len(ids)} of its frames"
                event = _event(SkipEvent, records[-1], sensor, "skipped", news, ids=list(ids))
                self._send(Topic.EVENTS, records[-1], records[-1].key, event)

    @property
    def frames_skipped(self) -> int:
        return sum(map(len, self.skipped.values()))

    def add_dead_letter(self, record: Incoming, refusal: Refusal) -> None:
        if record.offset >= self.replayed_until:
            self.refusals.append(refusal)
        letter = DeadLetter(partition=record.partition, offset=record.offset, reason=refusal.reason)
        self._send(
            Topic.DEAD_LETTERS, record, record.key and record.key[:256], letter, baggage_of(record)
        )

    def _send(
        self,
        topic: Topic,
        cause: Incoming,
        key: bytes | None,
        output: Record,
        headers: Sequence[Any] = (),
    ) -> None:
        if cause.offset >= self.replayed_until:
            self.records.append(Outgoing(topic, key, output.pack(), cause.partition, headers))


def _event(
    kind: type[Event], cause: Incoming, sensor: str, name: str, news: str, **more: Any
) -> Event:
    more |= {"partition": cause.partition, "offset": cause.offset}
    return kind(event=name, sensor=sensor, message=f"The sensor {sensor!r} {news}.", **more)
