"""A scenario file played on clean images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from stream_tta.data.image_sets import ImageSet
from stream_tta.images import Pixels, Size, width_and_height
from stream_tta.scenarios.corrupted_images import Generated
from stream_tta.scenarios.script import Script, Shot
from stream_tta.scenarios.simulation.chance import Floats, Whole, key_of
from stream_tta.scenarios.simulation.degradation import Degradation
from stream_tta.scenarios.simulation.plan import Plan
from stream_tta.scenarios.simulation.scenes import Scenes


class Simulation(Script):
    def __init__(
        self,
        plan: Plan,
        images: ImageSet,
        chosen: Sequence[int],
        truths: Whole,
        seed: int,
        size: int | None,
        oblong: Size | None,
    ) -> None:
        self._plan, self._images, self._truths, self._seed = plan, images, truths, seed
        self._generated = Generated(images, size or oblong)
        self._generated.check([], chosen)
        self._planned = None if size else plan.size
        self.shape = self._planned or width_and_height(self._generated.size)
        self._scenes = Scenes(chosen, truths, plan.run_length if plan.order == "runs" else None)
        self._degradation = Degradation(plan, seed)
        self.sensors, self.interval = plan.sensors, plan.interval
        self.positions = self.span = self._degradation.positions

    def describe(self) -> dict[str, Any]:
        return {"size": list(self.shape), **self._degradation.describe()}

    def severities(self, sensor: int, positions: Whole) -> dict[str, Floats]:
        return self._degradation.severities(sensor, positions)

    def dropped(self, sensor: int, positions: Whole) -> Any:
        return self._degradation.dropped(sensor, positions)

    def shoot(self, sensors: Whole, positions: Whole) -> list[Shot]:
        own = {s: iter(self._shoot(s, positions[sensors == s])) for s in set(sensors.tolist())}
        return [next(own[sensor]) for sensor in sensors.tolist()]

    def _shoot(self, sensor: int, positions: Whole) -> list[Shot]:
        shown = self._degradation.shown(sensor, positions)
        key = key_of(self._seed, self.sensors[sensor])
        frames = self._degraded(sensor, shown, self._scenes.at(key, shown))
        truths, dropped = (
            self._truths[self._scenes.at(key, positions)],
            self.dropped(sensor, positions),
        )
        segments = self._degradation.segments(sensor, positions, shown)
        return [
            Shot(
                sensor=self.sensors[sensor],
                position=position,
                time=time,
                pixels=None if dropped[row] else frames[row],
                truth=int(truths[row]),
                segment=segments[row],
                ends_segment=position + 1 == self.positions,
                window=self._plan.window_length,
            )
            for row, (position, time) in enumerate(
                zip(positions.tolist(), self.times(positions).tolist(), strict=True)
            )
        ]

    def stills(self, sensor: int, positions: Whole) -> Pixels:
        first = self._scenes.at(key_of(self._seed, self.sensors[sensor]), np.zeros_like(positions))
        return self._degraded(sensor, positions, first)

    def _degraded(self, sensor: int, positions: Whole, indices: Whole) -> Pixels:
        clean = np.stack([self._clean(index) for index in indices.tolist()])
        return self._degradation.apply(sensor, positions, clean)

    def _clean(self, index: int) -> Pixels:
        pixels = self._images.read(index)
        if self._planned is None:
            return self._generated.fit(pixels)
        return np.asarray(ImageOps.fit(Image.fromarray(pixels), self._planned))
