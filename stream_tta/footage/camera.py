"""A sensor's footage as the user has asked for it: timed, labelled and cropped."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from stream_tta.data.label_table import LabelRow
from stream_tta.errors import UsageError, unknown_name
from stream_tta.footage.finding import Reading, find_recordings
from stream_tta.footage.labelling import SensorLabels, read_labels
from stream_tta.footage.recording import Loss, LostFrameError, Recording, Take
from stream_tta.images import Pixels
from stream_tta.settings.footage import FootageSettings, Region

log = logging.getLogger(__name__)

USUAL_FPS = 10
"""For footage that has no times."""
_LONGEST_NAME = 240
"""In bytes, of a sensor and of an id. Records have room for a little more."""
_TRIED_FRAMES = 1000


class CameraFrame(NamedTuple):
    number: int
    id: str
    time: int
    elapsed: int
    """Since the first frame. Both are in milliseconds."""
    label: LabelRow | None
    read: Callable[[], Pixels | Loss]


class Camera:
    def __init__(
        self,
        name: str,
        recording: Recording,
        labels: SensorLabels,
        classes: Sequence[str] | None,
        region: Region | None,
        fps: float | None,
    ) -> None:
        self.name, self.recording, self.labels = _as_name(name), recording, labels
        self.truths = recording.labels.for_classes(classes) if recording.labels else None
        self._region, self._fps = region, fps
        self._losses: Counter[Loss] = Counter()
        self._tried = False
        """Whether a frame has been read. Until then, a fault is taken for one of the settings."""
        _as_name(max(recording.names, key=len, default=name))
        if not recording.endless:
            self._try_first_frame()

    def frames(self, first: int = 0) -> Iterator[CameraFrame | None]:
        """`first` is the number that a stream goes on from. None stands for a silence."""
        number, names, interval = first, self.recording.names, 1000 / (self._fps or USUAL_FPS)
        start: int | None = None
        known = 0, 0
        """The number and time of the latest frame that had a time."""
        for take in self.recording.takes():
            if take is None:
                yield None
                continue
            if take.time is not None and not self._fps:
                known = number, take.time
                start = take.time - round((number - first) * interval) if start is None else start
            time = known[1] + round((number - known[0]) * interval)
            elapsed = time - (start or 0)
            label = self.labels.find(number, elapsed, time)
            if label is None and self.truths is not None:
                label = LabelRow(0, self.name, "", int(self.truths[number]))
            frame_id = _as_name(names[number]) if names else str(number)
            read = partial(self._read, take, frame_id)
            yield CameraFrame(number, frame_id, time, elapsed, label, read)
            number += 1

    def _read(self, take: Take, frame_id: str) -> Pixels | Loss:
        try:
            pixels, self._tried = self._cropped(take.read()), True
            return pixels
        except UsageError as error:
            if not self._tried:
                raise
            return self._lose(LostFrameError("damaged", str(error).rstrip(".")), frame_id)
        except LostFrameError as error:
            return self._lose(error, frame_id)

    def _lose(self, error: LostFrameError, frame_id: str) -> Loss:
        self._losses[error.loss] += 1
        if (count := self._losses[error.loss]).bit_count() == 1:  # ever more rarely
            log.warning("Skipped frame %r of %r, %d so far: %s.", frame_id, self.name, count, error)
        return error.loss

    def _cropped(self, pixels: Pixels) -> Pixels:
        if self._region is None:
            return pixels
        (x, y, width, height), (rows, columns) = self._region, pixels.shape[:2]
        if x + width > columns or y + height > rows:
            raise UsageError(
                f"--region {x},{y},{width},{height} reaches beyond a frame of {self.name!r}, which "
                f"has {columns}x{rows} pixels. Give the left, top, width and height within that."
            )
        return pixels[y : y + height, x : x + width]

    def _try_first_frame(self) -> None:
        for take in islice(filter(None, self.recording.takes()), _TRIED_FRAMES):
            with suppress(LostFrameError):
                self._cropped(take.read())
                self._tried = True
                if self.labels.timed and take.time is None and not self._fps:
                    raise UsageError(
                        f"The labels go by time, and the frames of {self.name!r} have none. "
                        "Give --fps."
                    )
                return
        raise UsageError(f"No frame at the start of {self.name!r} can be read. Leave it out.")


def _as_name(name: str) -> str:
    """A file's name need not be UTF-8, as a record's must."""
    text = os.fsencode(name).decode(errors="backslashreplace")
    if len(text.encode()) > _LONGEST_NAME:
        raise UsageError(f"The name {text[:50]!r}... has over {_LONGEST_NAME} bytes. Shorten it.")
    return text


def open_cameras(
    settings: FootageSettings, classes: Sequence[str] | None, least_side: float | None = None
) -> list[Camera]:
    """A large JPEG may shrink to `least_side`, unless a region counts in its own pixels."""
    regions = settings.regions
    reading = Reading(settings.bit_depth, None if regions else least_side, settings.fps)
    recordings = find_recordings(settings.footage or "", reading)
    if settings.sensor:
        if len(recordings) > 1:
            raise UsageError(
                "--sensor names one sensor, and the footage has several. Leave it out."
            )
        recordings = dict(zip([settings.sensor], recordings.values(), strict=True))
    if strangers := [name for name in regions if name is not None and name not in recordings]:
        raise UsageError(f"--region: {unknown_name('sensor', strangers[0], recordings)}")
    labels = read_labels(settings.labels and settings.labels.expanduser(), recordings, classes)
    return [
        Camera(name, one, labels[name], classes, regions.get(name, regions.get(None)), settings.fps)
        for name, one in recordings.items()
    ]
