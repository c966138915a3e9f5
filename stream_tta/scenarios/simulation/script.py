"""A scenario file played on clean images."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from stream_tta.corruptions import APPROXIMATED
from stream_tta.corruptions.effects import apply_effect
from stream_tta.corruptions.filters import grey
from stream_tta.data.image_sets import ImageSet
from stream_tta.images import Pixels
from stream_tta.scenarios.catalogue import Segment
from stream_tta.scenarios.corrupted_images import Generated
from stream_tta.scenarios.script import Script, Shot
from stream_tta.scenarios.simulation.chance import Floats, Whole, key_of, uniform
from stream_tta.scenarios.simulation.course import courses_of
from stream_tta.scenarios.simulation.plan import Plan
from stream_tta.scenarios.simulation.scenes import Scenes

LOST = 0.1
"""The share of the frames that is dropped, or stuck, for each step of severity."""
STUCK_FRAMES = 20


class Simulation(Script):
    def __init__(
        self,
        plan: Plan,
        images: ImageSet,
        chosen: Sequence[int],
        truths: Whole,
        seed: int,
        size: int | None,
    ) -> None:
        self._plan, self._images, self._truths, self._seed = plan, images, truths, seed
        self._footage = Generated(images, size)
        self._footage.check([], chosen)
        self._oblong = None if size else plan.size
        self.shape = self._oblong or (self._footage.size, self._footage.size)
        self._scenes = Scenes(chosen, truths, plan.run_length if plan.order == "runs" else None)
        self._courses = [courses_of(plan, number, seed) for number in range(len(plan.sensors))]
        self.sensors, self.interval = plan.sensors, plan.interval
        self.positions = self.span = math.ceil(round(plan.duration / plan.interval, 6))

    def describe(self) -> dict[str, Any]:
        plan = self._plan
        effects = [
            (e.model_dump(exclude={"severity"}), e.severity.identity()) for e in plan.effects
        ]
        events = [
            event.model_dump(include={"event", "at", "every"})
            | {"sensors": [s for n, s in enumerate(plan.sensors) if event.reaches(s, n)]}
            for event in plan.events
        ]
        return {
            "size": list(self.shape),
            "scenario_hash": f"{key_of(plan.model_dump(exclude={'effects'}), effects):016x}",
            "corruptions": "simulated",
            "approximated": [e.effect for e in plan.effects if e.effect in APPROXIMATED],
            "simulation": {
                **plan.model_dump(include={"duration", "interval", "error_limit", "drift_limit"}),
                "window": plan.window_length,
                "events": events,
            },
        }

    def severities(self, sensor: int, positions: Whole) -> dict[str, Floats]:
        curves: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(len(positions)))
        for course in self._courses[sensor]:
            own = course.severity(self.times(positions))
            curves[course.name] = np.maximum(curves[course.name], own)
        return dict(curves)

    def dropped(self, sensor: int, positions: Whole) -> Any:
        return self._struck("dropped_frames", sensor, positions)

    def shoot(self, sensors: Whole, positions: Whole) -> list[Shot]:
        own = {s: iter(self._shoot(s, positions[sensors == s])) for s in set(sensors.tolist())}
        return [next(own[sensor]) for sensor in sensors.tolist()]

    def _shoot(self, sensor: int, positions: Whole) -> list[Shot]:
        # A stuck sensor sends the frame on which it stuck, whatever has come into view since.
        firsts = positions - positions % STUCK_FRAMES
        shown = np.where(self._struck("stuck_frames", sensor, firsts), firsts, positions)
        key = key_of(self._seed, self.sensors[sensor])
        frames = self._degraded(sensor, shown, self._scenes.at(key, shown))
        truths, dropped = (
            self._truths[self._scenes.at(key, positions)],
            self.dropped(sensor, positions),
        )
        curves = {"clean": np.zeros(len(positions)), **self.severities(sensor, positions)}
        # These two are no fault of the frames that get through.
        curves.pop("dropped_frames", None)
        if "stuck_frames" in curves:
            curves["stuck_frames"] = np.where(shown != positions, 5.0, 0)
        names, severities = list(curves), np.stack(list(curves.values()))
        return [
            Shot(
                sensor=self.sensors[sensor],
                position=position,
                time=time,
                pixels=None if dropped[row] else frames[row],
                truth=int(truths[row]),
                segment=Segment(
                    names[severities[:, row].argmax()], int(severities[:, row].max() + 0.5)
                ),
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

    def _struck(self, fault: str, sensor: int, positions: Whole) -> Any:
        struck, times = np.zeros(len(positions), bool), self.times(positions)
        for course in self._courses[sensor]:
            if course.name == fault:
                struck |= uniform(course.key, times) < LOST * course.severity(times)
        return struck

    def _degraded(self, sensor: int, positions: Whole, indices: Whole) -> Pixels:
        x = np.stack([self._clean(index) for index in indices.tolist()]).astype(np.float32)
        x, times = np.rint(grey(x)) if self._plan.grey else x, self.times(positions)
        for course in self._courses[sensor]:
            alike = defaultdict(list)
            states = zip(
                course.severity(times).tolist(), course.last_reset(times).tolist(), strict=True
            )
            for row, state in enumerate(states):
                alike[state].append(row)
            for (severity, reset), rows in alike.items():
                seeds = [(course.key, time) for time in times[rows].tolist()]
                pattern = (key_of(course.key, reset),)
                x[rows] = apply_effect(course.name, x[rows], severity, pattern, seeds)
        return np.ascontiguousarray(np.broadcast_to(x.astype(np.uint8), (*x.shape[:3], 3)))

    def _clean(self, index: int) -> Pixels:
        pixels = self._images.read(index)
        if self._oblong is None:
            return self._footage.fit(pixels)
        return np.asarray(ImageOps.fit(Image.fromarray(pixels), self._oblong))
