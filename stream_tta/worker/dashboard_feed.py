"""Gathers a partition's latest frames, events and snapshots, for its writer to post."""

import base64
import io
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence

from PIL import Image

from stream_tta.adaptation.batching import Frame
from stream_tta.feeds import store
from stream_tta.feeds.store import KEPT_CHANGES, FramePreview, MarkKind, Posting, TimelineMark
from stream_tta.images import Pixels
from stream_tta.prediction import Prediction, adapted_label, is_changed
from stream_tta.transport.records import Event
from stream_tta.worker.activity import ActivityWatch

SHOWN = 4
"""Frames of each sensor."""
_SIDE = 64

Seen = tuple[Prediction, Frame]
Retired = str
"""A sensor's name."""


class DashboardFeed:
    def __init__(self, classes: Sequence[str], *, thumbnails: bool, changes: bool = False) -> None:
        self._changes = changes
        self._new_changed: dict[str, deque[Seen]] = {}
        self._changed: dict[str, list[FramePreview]] = {}
        self._classes = classes
        self._thumbnails = thumbnails
        self._lock = threading.Lock()
        self._new: dict[str, deque[Seen]] = {}
        self._shown: dict[str, list[FramePreview]] = {}
        self._retired: set[str] = set()
        self._marks: deque[TimelineMark] = deque(maxlen=2 * store.KEPT_MARKS)
        self.activity = ActivityWatch()
        self._times: dict[str | None, int] = {}
        """Of each sensor's latest answered frame and, under None, of the partition's."""

    def add(self, committed: Iterable[Seen | Event | Retired]) -> None:
        with self._lock:
            for one in committed:
                if isinstance(one, Event):
                    self._mark("event", one.event, one.message, one.sensor)
                elif isinstance(one, Retired):
                    self._retired.add(one)
                    self._new.pop(one, None)
                    self._times.pop(one, None)
                else:
                    sensor = one[0].sensor
                    self._new.setdefault(sensor, deque(maxlen=SHOWN)).append(one)
                    if self._changes and is_changed(one[0]):
                        self._new_changed.setdefault(sensor, deque(maxlen=KEPT_CHANGES)).append(one)
                    self._times[sensor] = self._times[None] = one[0].time

    def add_snapshot(self, partition: int, offset: int) -> None:
        with self._lock:
            self._mark(
                "snapshot", "snapshot", f"Partition {partition} is saved at offset {offset:,}."
            )

    def _mark(self, kind: MarkKind, name: str, message: str, sensor: str | None = None) -> None:
        when = self._times.get(sensor, self.activity.time_of(sensor))
        self._marks.append(
            TimelineMark(
                kind=kind, name=name, message=message, sensor=sensor, time=when, created=time.time()
            )
        )

    def take(self) -> Posting:
        """What is new. The thumbnails are made here, on the writer's thread."""
        with self._lock:
            new, marks, self._new = self._new, list(self._marks), {}
            self._marks.clear()
            changed, self._new_changed = self._new_changed, {}
            retired, self._retired = self._retired, set()
        for sensor in retired:
            self._shown.pop(sensor, None)
        for sensor, own in new.items():
            previews = [*self._shown.get(sensor, ()), *(self._preview(*seen) for seen in own)]
            self._shown[sensor] = previews[-SHOWN:]
        posted = {name: store.PREVIEWS.dump_json(self._shown[name]) for name in new}
        for sensor, own in changed.items():
            adapted = ((one.model_copy(update={"label": adapted_label(one)}), f) for one, f in own)
            previews = [*self._changed.get(sensor, ()), *(self._preview(*one) for one in adapted)]
            self._changed[sensor] = previews[-KEPT_CHANGES:]
        differing = {name: self._changed[name] for name in changed}
        return Posting(posted, marks, *self.activity.take(retired), retired, differing)

    def _preview(self, answer: Prediction, frame: Frame) -> FramePreview:
        frozen = answer.frozen_label
        return FramePreview(
            id=answer.id,
            label=self._classes[answer.label],
            confidence=answer.confidence,
            frozen_label=None if frozen is None else self._classes[frozen],
            jpeg=_thumbnail(frame.pixels) if self._thumbnails else None,
        )


def _thumbnail(pixels: Pixels) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=1)
    image.save(file, "JPEG", quality=90, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()
