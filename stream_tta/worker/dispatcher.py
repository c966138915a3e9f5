"""Gives a partition's records to its sensors. The outcome depends on nothing but the records."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.reporter import AnsweredBatch
from stream_tta.adaptation.sensor import Sensor
from stream_tta.adaptation.state import PAUSED, SensorState
from stream_tta.adaptation.step import Step
from stream_tta.errors import nearest_name
from stream_tta.record import MAX_NAME_LENGTH
from stream_tta.settings import MAX_SENSORS
from stream_tta.snapshots.blobs import from_chunks
from stream_tta.snapshots.store import SnapshotStore
from stream_tta.spill_store import Spilled
from stream_tta.transport.log import Incoming
from stream_tta.transport.records import (
    Adoption,
    BadRecordError,
    Command,
    Event,
    RetireEvent,
    read_name,
)
from stream_tta.worker import repeats
from stream_tta.worker.activity import ActivityWatch
from stream_tta.worker.dead_letters import Refusal, count_refusal
from stream_tta.worker.decoder import Reading, Sent
from stream_tta.worker.pending_commit import PendingCommit
from stream_tta.worker.recovery import Recovered

_OBEYED = {
    "freeze": "is paused: it answers, and no longer adapts",
    "resume": "adapts again",
    "reset": "starts again from the bundle",
    "rollback": "is rolled back",
}


class Dispatcher:
    def __init__(
        self,
        found: Recovered,
        committed: int,
        factory: SensorFactory,
        step: Step,
        store: SnapshotStore,
        activity: ActivityWatch,
        warm: Callable[[str, Adoption], Spilled | None],
    ) -> None:
        """Records below the `committed` offset are a replay."""
        self.sensors, self.settings, loaded = found.sensors, found.settings, found.snapshot
        self.dead_letters, self.last_answer = copy.deepcopy(loaded.dead_letters), loaded.last_answer
        self.news: list[Event] = []
        """What a replay has found, and has yet to be announced."""
        self.snapshot_wanted = False
        self._pending = PendingCommit(committed)
        self._note, self._has_gap, self._committed = found.note, found.has_gap, committed
        self._step, self._store, self._activity = step, store, activity
        self._advice, self._warm = factory.advice, warm
        depths = loaded.workings.get("bit_depth"), factory.describe_workings()["bit_depth"]
        self._decodes_anew = bool(loaded.about) and depths[0] != depths[1]

    def take_pending(self) -> PendingCommit:
        pending, self._pending = self._pending, PendingCommit(self._committed)
        pending.report_skipped()
        return pending

    def deliver(self, record: Incoming, reading: Reading, stale: str | None) -> None:
        """`stale` is the id of a frame to skip. After a StoreError, nothing has changed.

        A frame joins the step. Any other record is a barrier, before which the step runs.
        """
        self.sensors.note_time(record.timestamp)
        try:
            name = read_name("key", record.key)
            if stale is not None:
                self._pending.add_skipped(record, name, stale)
                return
            if not isinstance(content := reading(), Sent):
                self._step.run()
            match content:
                case Sent():
                    self._frame(record, name, content)
                case Command():
                    self._command(record, name, content)
                case Adoption():
                    self._adopt(record, name, content)
                case _ if name in self.sensors:
                    self._give(record, self.sensors.fetch(name, record.offset), None)
            if not self.sensors.budget.holds(len(self._step) + 1):  # none in the step can leave
                self._step.run()
            if self.sensors.loaded(name) in self._step:
                self.sensors.keep(name)
            else:
                self.sensors.note_use(name)
        except BadRecordError as error:
            sensor = (record.key or b"")[:MAX_NAME_LENGTH].decode(errors="replace")
            refusal = Refusal(sensor, record.partition, record.offset, str(error))
            self._pending.add_dead_letter(record, refusal)
            if isinstance(error, _UnknownSensorError):
                return
            count_refusal(self.dead_letters, refusal)
            if sensor and record.offset >= self._committed:
                self._activity.note_frame(sensor, record.timestamp, refusal.reason)

    def _admit(self, name: str, offset: int, beyond: int = 0) -> Sensor:
        if name not in self.sensors and len(self.sensors) >= MAX_SENSORS + beyond:
            raise BadRecordError(
                f"too many sensors: a partition holds {MAX_SENSORS}, until some are retired"
            )
        return self.sensors.fetch(name, offset)

    def _frame(self, record: Incoming, name: str, sent: Sent) -> None:
        sensor, frame = self._admit(name, record.offset), sent.frame
        if record.offset >= self._committed:
            self._activity.note_frame(name, record.timestamp, None, frame.time)
        elif frame.decoded and self._decodes_anew:
            message = "Images are now decoded otherwise, so their replay can lead to other models."
            place: dict[str, Any] = {"partition": record.partition, "offset": record.offset}
            self.news.append(Event(event="answers_changed", message=message, **place))
            self._decodes_anew = False
        if not (sent.digest and repeats.is_repeat(sensor.notes, frame.id, sent.digest)):
            self._give(record, sensor, frame)
        elif not sensor.batcher.is_waiting(frame.id):
            self._step.run()
            self._pending.add_repeat(record, name, repeats.first_answer(sensor.notes, frame.id))

    def _give(self, record: Incoming, sensor: Sensor, frame: Frame | None) -> None:
        """None is a flush."""
        offset, bygone = record.offset, self.settings.bygone_batch_size(record.offset)
        if not bygone:
            sensor.wake()
        # What was left waiting, waits. So even if a replay reads some record otherwise, no frame
        # is lost or answered twice.
        replaying = offset < self._committed
        unanswered = self._first_unanswered(sensor.name) if replaying else None
        if replaying and self._has_gap:
            if frame and offset >= (unanswered or 0):
                sensor.batcher.hold(frame)
            return
        self._advice.watch_clock(sensor.name, frame)
        for batch in sensor.batcher.batches(frame, bygone or sensor.batcher.size, unanswered):
            self.last_answer = batch[-1].position
            if not bygone:  # or else it only matters which frames an earlier model has answered
                self.sensors.keep(sensor.name)
                deliver = partial(self._answered, record, sensor)
                self._step.add(sensor, batch, self.settings.tuning_at(offset), deliver)

    def _answered(self, record: Incoming, sensor: Sensor, batch: AnsweredBatch) -> None:
        self._pending.add_answers(record, sensor.name, batch)
        for prediction in batch.answers:
            repeats.remember(sensor.notes, prediction)
        self.sensors.note_use(sensor.name)

    def _command(self, record: Incoming, name: str, command: Command) -> None:
        action = command.action
        if name not in self.sensors and not (action == "retire" and name in self.dead_letters):
            hint = nearest_name(name, self.sensors)
            raise _UnknownSensorError(f"unknown sensor: none here has sent a frame.{hint}")
        if action == "snapshot":
            self.snapshot_wanted = True
        elif action == "retire":
            self._retire(record, name)
        else:
            sensor = self.sensors.fetch(name, record.offset)
            if self.settings.bygone_batch_size(record.offset) and action in ("reset", "rollback"):
                return  # of a model that is gone. A pause outlives it
            sensor.obey(action)
            self._activity.note_pause(name, paused=sensor.status.paused)
            self._pending.add_event(record, name, action, _OBEYED[action])

    def _retire(self, record: Incoming, name: str) -> None:
        if self.sensors.has_waiting(name):
            self._give(record, self.sensors.fetch(name, record.offset), None)
            self._step.run()
        self.sensors.remove(name)
        self.dead_letters.pop(name, None)
        self._activity.forget(name)
        self._pending.add_event(
            record, name, "retire", "is retired", RetireEvent, last_answer=self.last_answer
        )
        self._pending.shown.append(name)

    def _adopt(self, record: Incoming, name: str, adoption: Adoption) -> None:
        """Its former name is retired, so it gets in even if the last place has just gone."""
        fits = self.settings.shaping.items() <= adoption.settings.items()
        bygone = self.settings.bygone_batch_size(record.offset)
        model = None if bygone else self._handed_over(name, adoption, fits=fits)
        self._admit(name, record.offset, beyond=MAX_SENSORS)
        whose = f"the model of {adoption.former_name!r}"
        if model:
            self.sensors.replace_model(name, model, record.offset)
            how = "" if fits else ", as made again from its frames for this partition's settings"
            self._pending.add_event(record, name, "rename", f"has taken over {whose}{how}")
        elif not bygone:
            fault = "Redis no longer holds it" if fits else "it was made with other settings"
            lost = f"goes on without {whose}, since {fault}"
            self._pending.add_event(record, name, "model_lost", lost, again=self.news)

    def _handed_over(self, name: str, adoption: Adoption, *, fits: bool) -> SensorState | None:
        chunks = self._store.read_handover(adoption.chunks)
        model = from_chunks(chunks) if chunks else None
        if fits:
            return model
        if model and model.values.get(PAUSED):  # whose frames are not to be learned from
            return model.without_model()
        return from_chunks(warmed) if (warmed := self._warm(name, adoption)) else None

    def _first_unanswered(self, name: str) -> int | None:
        noted = self._note.first_waiting(name, self._committed)
        return self._committed if noted is None and self._has_gap else noted

    def end_replay(self, position: int) -> None:
        """Let go of frames that still wait, though the log has their answers."""
        for name, first in self.sensors.first_waiting().items():
            if first < (unanswered := self._first_unanswered(name) or 0):
                self.sensors.fetch(name, position - 1).batcher.forget(unanswered)


class _UnknownSensorError(BadRecordError):
    """Of a command. It leaves no trace of the name."""
