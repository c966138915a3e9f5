"""A stream as records: frames and flushes for the worker, truths and domains for the evaluator."""

from collections.abc import Iterable

from stream_tta.scenarios.stream import FRAME_INTERVAL_MS, Shot, Stream
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.records import Command, Flush, Frame, Label, Replay


def opening_record(stream: Stream) -> Outgoing:
    return Outgoing(Topic.LABELS, None, Replay(manifest=stream.describe()).pack(), partition=0)


def to_records(shots: Iterable[Shot]) -> list[Outgoing]:
    records = []
    for shot in shots:
        key, frame_id = shot.sensor.encode(), f"{shot.sensor}/{shot.position}"
        frame = Frame(
            id=frame_id,
            time=shot.position * FRAME_INTERVAL_MS,
            shape=list(shot.pixels.shape),
            image=shot.pixels.tobytes(),
        )
        domain, severity = shot.segment
        label = Label(id=frame_id, truth=shot.truth, domain=domain, severity=severity)
        if shot.after_reset:
            records.append(Outgoing(Topic.FRAMES, key, Command(action="reset").pack()))
        records += [
            Outgoing(Topic.FRAMES, key, frame.pack()),
            Outgoing(Topic.LABELS, key, label.pack()),
        ]
        if shot.ends_segment:
            records.append(Outgoing(Topic.FRAMES, key, Flush().pack()))
    return records
