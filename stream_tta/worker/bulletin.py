"""Gathers a partition's latest frames, events and snapshots, for its keeper to post."""

import base64
import io
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence

from PIL import Image

from stream_tta.images import Pixels
from stream_tta.snapshots.notices import KEPT_NOTICES, SIGHTS, Notice, Posting, Sight
from stream_tta.transport.records import Event, Prediction

SHOWN = 4
"""Frames of each sensor."""
_SIDE = 64

Seen = tuple[Prediction, Pixels]


class Bulletin:
    def __init__(self, classes: Sequence[str], *, thumbnails: bool) -> None:
        self._classes = classes
        self._thumbnails = thumbnails
        self._lock = threading.Lock()
        self._new: dict[str, list[Seen]] = {}
        self._shown: dict[str, list[Sight]] = {}
        self._notices: deque[Notice] = deque(maxlen=2 * KEPT_NOTICES)
        self._time: int | None = None

    def add(
        self, seen: Mapping[str, Sequence[Seen]], events: Sequence[tuple[Event, int | None]]
    ) -> None:
        """What has been committed. An event comes with the time of the latest frame before it."""
        with self._lock:
            for sensor, own in seen.items():
                self._new[sensor] = [*self._new.get(sensor, ()), *own][-SHOWN:]
                self._time = own[-1][0].time
            self._notices.extend(
                Notice(
                    kind="event",
                    name=event.event,
                    message=event.message,
                    sensor=event.sensor,
                    time=when,
                    created=time.time(),
                )
                for event, when in events
            )

    def add_snapshot(self, partition: int, offset: int) -> None:
        words = f"Partition {partition} is saved at offset {offset:,}."
        notice = Notice(
            kind="snapshot", name="snapshot", message=words, time=self._time, created=time.time()
        )
        with self._lock:
            self._notices.append(notice)

    def take(self) -> Posting:
        """What is new. The thumbnails are made here, on the keeper's thread."""
        with self._lock:
            new, notices, self._new = self._new, list(self._notices), {}
            self._notices.clear()
        for sensor, own in new.items():
            sights = [*self._shown.get(sensor, ()), *(self._sight(*seen) for seen in own)]
            self._shown[sensor] = sights[-SHOWN:]
        return Posting({sensor: SIGHTS.dump_json(self._shown[sensor]) for sensor in new}, notices)

    def _sight(self, answer: Prediction, pixels: Pixels) -> Sight:
        frozen = answer.frozen_label
        return Sight(
            id=answer.id,
            label=self._classes[answer.label],
            confidence=answer.confidence,
            frozen_label=None if frozen is None else self._classes[frozen],
            jpeg=_thumbnail(pixels) if self._thumbnails else None,
        )


def _thumbnail(pixels: Pixels) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    image.save(file, "JPEG", quality=90, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()
