"""What a partition's records have triggered since its last commit."""

import logging
from dataclasses import dataclass, field

from stream_tta.adaptation.sensor import AnsweredBatch
from stream_tta.feeds.store import StreamEntry
from stream_tta.transport.log import FRAME_HEADER, Commit, Incoming, Outgoing, Topic
from stream_tta.transport.records import DeadLetter, Event, Prediction, Record
from stream_tta.worker.dashboard_feed import SHOWN, Seen
from stream_tta.worker.dead_letters import Refusal

log = logging.getLogger(__name__)


@dataclass
class PendingCommit:
    """One partition's share of a transaction, and what is told once that has succeeded."""

    replayed_until: int
    """What a record below this offset triggers, the log has already. Redis may not."""
    commit: Commit = field(default_factory=lambda: Commit(0))
    records: list[Outgoing] = field(default_factory=list)
    entries: list[StreamEntry] = field(default_factory=list)
    shown: list[Seen | Event] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    triggers: list[int] = field(default_factory=list)
    """When each record that completed a batch was sent."""
    updates: int = 0
    rollbacks: int = 0
    committed_at: float = 0
    """In seconds since 1970."""

    def add_answers(self, record: Incoming, sensor: str, batches: list[AnsweredBatch]) -> None:
        fresh, number = record.offset >= self.replayed_until, 0
        if fresh and batches and record.timestamp >= 0:
            self.triggers.append(record.timestamp)
        for frames, answers, updated, news, *_ in batches:
            for frame, answer in zip(frames, answers, strict=True):
                prediction, number = Prediction(**answer._asdict()), number + 1
                self.entries.append(StreamEntry(record.offset, number, vars(prediction)))
                self._send(
                    Topic.PREDICTIONS,
                    record,
                    record.key,
                    prediction,
                    (FRAME_HEADER, b"%d" % frame.position),
                )
            self.shown += zip(answers[-SHOWN:], frames[-SHOWN:], strict=True)
            self.updates += fresh and updated
            self.rollbacks += fresh and "guard_rollback" in news
            for kind, text in news.items():
                self.add_event(record, sensor, kind, text)

    def add_event(self, record: Incoming, sensor: str, kind: str, news: str) -> None:
        if record.offset >= self.replayed_until:
            log.warning("%s", message := f"The sensor {sensor!r} {news}.")
            number, at = record.partition, record.offset
            event = Event(event=kind, sensor=sensor, message=message, partition=number, offset=at)
            self.shown.append(event)
            self._send(Topic.EVENTS, record, record.key, event)

    def add_dead_letter(self, record: Incoming, refusal: Refusal) -> None:
        if record.offset >= self.replayed_until:
            self.refusals.append(refusal)
        letter = DeadLetter(partition=record.partition, offset=record.offset, reason=refusal.reason)
        self._send(Topic.DEAD_LETTERS, record, record.key and record.key[:256], letter)

    def _send(
        self,
        topic: Topic,
        cause: Incoming,
        key: bytes | None,
        output: Record,
        *headers: tuple[str, bytes],
    ) -> None:
        if cause.offset >= self.replayed_until:
            self.records.append(Outgoing(topic, key, output.pack(), cause.partition, headers))
