"""A scenario file played on footage."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from stream_tta.errors import UsageError, unknown_name
from stream_tta.footage.camera import Camera, CameraFrame
from stream_tta.images import Pixels
from stream_tta.scenarios.footage_stream import Cue, FootageStream
from stream_tta.scenarios.script import Shot
from stream_tta.scenarios.simulation.degradation import STUCK_FRAMES, Degradation
from stream_tta.scenarios.simulation.plan import read_plan
from stream_tta.scenarios.stream import first_position
from stream_tta.settings.stream import ReplaySettings

log = logging.getLogger(__name__)

SHORT_SIDE = 256
"""Larger frames are shrunk to it first. Effects take far longer on them, and no model sees more."""


class _Scene(NamedTuple):
    frame: CameraFrame
    held: CameraFrame
    """What a sensor would show that is stuck."""


class DegradedFootage(FootageStream):
    """The file sets the clock. The frames keep their order, and start again when they run out."""

    def __init__(
        self, settings: ReplaySettings, cameras: Sequence[Camera], fit: Callable[[Pixels], Pixels]
    ) -> None:
        super().__init__(settings, cameras, fit)
        path, given = Path(settings.scenario).expanduser(), "sensors" in settings.model_fields_set
        self._plan = plan = read_plan(path, settings.sensors if given else None, self.sensors)
        if len(cameras) > 1 and (strangers := [n for n in plan.sensors if n not in self.sensors]):
            raise UsageError(f"{path}: {unknown_name('sensor', strangers[0], self.sensors)}")
        self._views = [self.sensors.index(n) if len(cameras) > 1 else 0 for n in plan.sensors]
        """Which camera each of the file's sensors looks through."""
        self._degradation = Degradation(plan, settings.seed)
        self._first = first_position(self._start, plan.interval, self._degradation.positions)
        self.sensors = plan.sensors
        self.length = (self._degradation.positions - self._first) * len(plan.sensors)

    def describe(self) -> dict[str, Any]:
        own = {"scenario": self._settings.scenario, "size": self._settings.size or self._plan.size}
        return super().describe() | own | self._degradation.describe()

    def identity(self) -> dict[str, Any]:
        return super().identity() | self._settings.model_dump(include={"seed", "size"})

    def _cues(self, start: int) -> Iterator[Cue | None]:
        first, turn = divmod(start + self._first * len(self.sensors), len(self.sensors))
        scenes = {view: _scenes(self._cameras[view], first) for view in self._views}
        for position in range(first, self._degradation.positions):
            now = {}
            for view, own in scenes.items():
                while (scene := next(own)) is None:
                    yield None
                now[view] = scene
            for sensor in range(turn if position == first else 0, len(self.sensors)):
                yield partial(self._degraded, sensor, position, now[self._views[sensor]])

    def _degraded(self, sensor: int, position: int, scene: _Scene) -> Shot:
        degradation, at, label = self._degradation, np.array([position]), scene.frame.label
        shown = degradation.shown(sensor, at)
        content, pixels = (scene.frame if shown[0] == position else scene.held).read(), None
        if not (isinstance(content, str) or degradation.dropped(sensor, at)[0]):
            pixels = self._fit(degradation.apply(sensor, shown, self._sized(content)[None])[0])
        return Shot(
            sensor=self.sensors[sensor],
            position=position,
            time=int(degradation.times(at)[0]),
            pixels=pixels,
            truth=label.truth if label else None,
            segment=degradation.segments(sensor, at, shown)[0],
            ends_segment=position + 1 == degradation.positions,
            window=self._plan.window_length,
            id=scene.frame.id,
            loss=content if isinstance(content, str) else None,
        )

    def _sized(self, pixels: Pixels) -> Pixels:
        image, side = Image.fromarray(pixels), self._settings.size
        shrunk = min(1, SHORT_SIDE / min(image.size))
        own = round(image.width * shrunk), round(image.height * shrunk)
        return np.asarray(ImageOps.fit(image, (side, side) if side else self._plan.size or own))


def _scenes(camera: Camera, first: int) -> Iterator[_Scene | None]:
    """From that position on. A stream cannot go back, and is taken up where it is now."""
    begin = first if camera.recording.endless else 0
    return islice(_laps(camera, begin), first - begin, None)


def _laps(camera: Camera, position: int) -> Iterator[_Scene | None]:
    held = None
    for lap in count(1):
        for frame in camera.frames(position if lap == 1 else 0):
            if frame is None:
                yield None
                continue
            frame_id = frame.id if lap == 1 else f"{frame.id}#{lap}"
            once = frame._replace(id=frame_id, read=cache(frame.read))
            held = once if held is None or position % STUCK_FRAMES == 0 else held
            yield _Scene(once, held)
            position += 1
        if lap == 1:
            log.info("The scenario outlasts the footage of %r, which starts again.", camera.name)
