"""A stream as records: frames and flushes for the worker, truths and domains for the evaluator."""

import time
from collections.abc import Iterable, Iterator
from itertools import count, groupby

from stream_tta.errors import UsageError
from stream_tta.scenarios.replays import Playable
from stream_tta.scenarios.script import Shot
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.records import (
    MAX_RECORD_BYTES,
    Command,
    Flush,
    Frame,
    Label,
    Replay,
    Skip,
)

_PACE_SECONDS = 0.05


def opening_record(stream: Playable) -> Outgoing:
    return Outgoing(Topic.LABELS, None, Replay(manifest=stream.describe()).pack(), partition=0)


def to_records(shots: Iterable[Shot]) -> list[Outgoing]:
    records = []
    for shot in shots:
        key, frame_id = shot.sensor.encode(), shot.id or f"{shot.sensor}/{shot.position}"
        if shot.after_reset:
            records.append(Outgoing(Topic.FRAMES, key, Command(action="reset").pack()))
        if (pixels := shot.pixels) is not None:
            if pixels.size > MAX_RECORD_BYTES - 1024:
                raise UsageError(
                    f"A frame of {shot.sensor!r} has {pixels.shape[1]}x{pixels.shape[0]} pixels, "
                    "too many for a record. Give --bundle, to send it at the model's size."
                )
            frame = Frame(
                id=frame_id, time=shot.time, shape=[*pixels.shape], image=pixels.tobytes()
            )
            records.append(Outgoing(Topic.FRAMES, key, frame.pack()))
            if shot.truth is not None:
                domain = shot.segment._asdict() if shot.segment else {}
                label = Label(
                    id=frame_id,
                    truth=shot.truth,
                    **domain,
                    window=shot.window,
                    stands_for=shot.stands_for,
                )
                records.append(Outgoing(Topic.LABELS, key, label.pack()))
        if shot.loss:
            skip = Skip(reason=shot.loss, position=shot.position, time=shot.time)
            records.append(Outgoing(Topic.LABELS, key, skip.pack()))
        if shot.ends_segment:
            records.append(Outgoing(Topic.FRAMES, key, Flush().pack()))
    return records


def paced(
    groups: Iterator[list[Shot]], rate: float | None = None, speed: float | None = None
) -> Iterator[list[Shot]]:
    """Hold the frames back, in small groups: to so many a second, or to a multiple of real time."""
    if not (rate or speed):
        yield from groups
        return
    began, numbers, starts = time.monotonic(), count(), dict[str, int]()

    def slot(shot: Shot) -> int:
        elapsed = (shot.time - starts.setdefault(shot.sensor, shot.time)) / 1000
        return int((next(numbers) / rate if rate else elapsed / (speed or 1)) / _PACE_SECONDS)

    for shots in groups:
        if not shots:
            yield shots
        for number, group in groupby(shots, slot):
            time.sleep(max(0, began + number * _PACE_SECONDS - time.monotonic()))
            yield list(group)
