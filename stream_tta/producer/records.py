"""A stream as records: frames and flushes for the worker, truths and domains for the evaluator."""

import time
from collections.abc import Iterable, Iterator

from stream_tta.scenarios.script import Shot
from stream_tta.scenarios.stream import Stream
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.records import Command, Flush, Frame, Label, Replay

_PACE_SECONDS = 0.05


def opening_record(stream: Stream) -> Outgoing:
    return Outgoing(Topic.LABELS, None, Replay(manifest=stream.describe()).pack(), partition=0)


def to_records(shots: Iterable[Shot]) -> list[Outgoing]:
    records = []
    for shot in shots:
        key, frame_id = shot.sensor.encode(), f"{shot.sensor}/{shot.position}"
        if shot.after_reset:
            records.append(Outgoing(Topic.FRAMES, key, Command(action="reset").pack()))
        if (pixels := shot.pixels) is not None:
            frame = Frame(
                id=frame_id, time=shot.time, shape=[*pixels.shape], image=pixels.tobytes()
            )
            label = Label(
                id=frame_id, truth=shot.truth, **shot.segment._asdict(), window=shot.window
            )
            records += [
                Outgoing(Topic.FRAMES, key, frame.pack()),
                Outgoing(Topic.LABELS, key, label.pack()),
            ]
        if shot.ends_segment:
            records.append(Outgoing(Topic.FRAMES, key, Flush().pack()))
    return records


def paced(groups: Iterator[list[Shot]], rate: float | None) -> Iterator[list[Shot]]:
    """Hold the frames back, in small groups, so that they go out at the rate."""
    if rate is None:
        yield from groups
        return
    size = max(1, int(rate * _PACE_SECONDS))
    due = time.monotonic()
    for shots in groups:
        for start in range(0, len(shots), size):
            group = shots[start : start + size]
            time.sleep(max(0, due - time.monotonic()))
            due += len(group) / rate
            yield group
