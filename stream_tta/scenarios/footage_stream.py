"""Footage played as it is."""

import heapq
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from stream_tta.data.urls import without_secrets
from stream_tta.durations import parse_duration
from stream_tta.errors import UsageError
from stream_tta.footage.camera import Camera, CameraFrame
from stream_tta.footage.recording import digest_of
from stream_tta.images import Pixels
from stream_tta.scenarios.catalogue import Segment
from stream_tta.scenarios.script import Shot
from stream_tta.settings.stream import ReplaySettings

log = logging.getLogger(__name__)

Cue = Callable[[], Shot]
"""Makes a shot. Those that a resumed run has played already are passed over, and never made."""
_SHOTS_AT_ONCE, _PIXELS_AT_ONCE = 200, 32 * 224**2
"""Enough to fill a GPU's step."""


class FootageStream:
    """The sensors all start together, and their frames follow in the order of their times."""

    def __init__(
        self, settings: ReplaySettings, cameras: Sequence[Camera], fit: Callable[[Pixels], Pixels]
    ) -> None:
        self._settings, self._cameras, self._fit = settings, cameras, fit
        self._start = parse_duration(settings.from_ or 0)
        self.endless = cameras[0].recording.endless
        if self.endless and self._start:
            raise UsageError("A camera's stream starts now. Leave out --from, or give a recording.")
        self.sensors: Sequence[str] = [camera.name for camera in cameras]
        lengths = [camera.recording.length or 0 for camera in cameras]
        self.length = sum(lengths) if all(lengths) else None
        self.labelled = bool(settings.labels) or any(c.truths is not None for c in cameras)
        self._frames = 0

    def count_frames(self) -> int:
        """Those that have been played, since only that shows which are damaged."""
        return self._frames

    def describe(self) -> dict[str, Any]:
        settings = self._settings
        own = [
            (
                one.name,
                one.recording.sha256,
                one.labels.sha256,
                one.truths is None or one.truths.tolist(),
            )
            for one in self._cameras
        ]
        return {
            "footage": without_secrets(settings.footage or ""),
            **settings.model_dump(mode="json", include={"labels", "region", "fps", "seed"}),
            **({"from": self._start} if self._start else {}),
            **settings.model_dump(include={"bit_depth"}, exclude_none=True),
            "sensors": len(self.sensors),
            "data_sha256": digest_of(own),
            "total_frames": self.length,
        }

    def identity(self) -> dict[str, Any]:
        described = self.describe()
        facts = {name: described.get(name) for name in ("region", "fps", "from", "scenario_hash")}
        depth = {"bit_depth": described["bit_depth"]} if "bit_depth" in described else {}
        query = {"query": asked} if (asked := self._cameras[0].recording.query_sha256) else {}
        return facts | depth | query | {"content": described["data_sha256"]}

    def play(self, start: int = 0) -> Iterator[list[Shot]]:
        """A stream's frames come one at a time. While it is silent, empty lists come."""
        shots, pixels, reached = list[Shot](), 0, start
        for cue in self._cues(start):
            if cue:
                shots.append(shot := cue())
                reached += 1
                if shot.pixels is not None:
                    pixels, self._frames = pixels + shot.pixels.size // 3, self._frames + 1
            if self.endless or pixels >= _PIXELS_AT_ONCE or len(shots) >= _SHOTS_AT_ONCE:
                yield shots
                shots, pixels = [], 0
        if shots:
            yield shots
        if not (reached > len(self.sensors) or self._frames):
            raise UsageError("The footage has no frame to play. Give --from an earlier time.")
        if unused := sorted(line for one in self._cameras for line in one.labels.unused):
            message = "Rows of %s that belong to no frame played: %d, the first on line %d."
            log.warning(message, self._settings.labels, len(unused), unused[0])

    def _cues(self, start: int) -> Iterator[Cue | None]:
        if self.endless:
            (camera,) = self._cameras
            return (one and partial(self._shot, camera, one) for one in camera.frames(start))
        merged = heapq.merge(*map(self._timed_cues, self._cameras), key=lambda timed: timed[0])
        return (cue for _, cue in islice(merged, start, None))

    def _timed_cues(self, camera: Camera) -> Iterator[tuple[int, Cue]]:
        number = time = elapsed = 0
        for frame in filter(None, camera.frames()):
            number, time, elapsed = frame.number, frame.time, frame.elapsed
            if elapsed >= self._start or not self._start:
                yield elapsed, partial(self._shot, camera, frame)
        end = Shot(camera.name, number + 1, time, None, None, None, ends_segment=True)
        yield elapsed, lambda: end

    def _shot(self, camera: Camera, frame: CameraFrame) -> Shot:
        content, label = frame.read(), frame.label
        return Shot(
            sensor=camera.name,
            position=frame.number,
            time=frame.time,
            pixels=None if isinstance(content, str) else self._fit(content),
            truth=label.truth if label else None,
            segment=Segment(label.domain, label.severity or 0) if label and label.domain else None,
            ends_segment=False,
            id=frame.id,
            loss=content if isinstance(content, str) else None,
            stands_for=label.stands_for if label else None,
        )
