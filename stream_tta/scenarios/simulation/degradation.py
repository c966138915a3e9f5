"""What a scenario file does to each sensor's frames, whatever they show."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_tta.corruptions import APPROXIMATED
from stream_tta.corruptions.effects import apply_effect
from stream_tta.corruptions.filters import grey
from stream_tta.images import Pixels
from stream_tta.scenarios.catalogue import Segment
from stream_tta.scenarios.script import times_of
from stream_tta.scenarios.simulation.chance import Floats, Whole, key_of, uniform
from stream_tta.scenarios.simulation.course import courses_of
from stream_tta.scenarios.simulation.plan import Plan

LOST = 0.1
"""The share of the frames that is dropped, or stuck, for each step of severity."""
STUCK_FRAMES = 20


class Degradation:
    def __init__(self, plan: Plan, seed: int) -> None:
        self._plan = plan
        self._courses = [courses_of(plan, number, seed) for number in range(len(plan.sensors))]
        self.positions = math.ceil(round(plan.duration / plan.interval, 6))

    def times(self, positions: Whole) -> Whole:
        return times_of(positions, self._plan.interval)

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

    def dropped(self, sensor: int, positions: Whole) -> NDArray[np.bool_]:
        return self._struck("dropped_frames", sensor, positions)

    def shown(self, sensor: int, positions: Whole) -> Whole:
        """A stuck sensor sends the frame on which it stuck, whatever has come into view since."""
        firsts = positions - positions % STUCK_FRAMES
        return np.where(self._struck("stuck_frames", sensor, firsts), firsts, positions)

    def segments(self, sensor: int, positions: Whole, shown: Whole) -> list[Segment]:
        """Each frame's strongest effect."""
        curves = {"clean": np.zeros(len(positions)), **self.severities(sensor, positions)}
        # These two are no fault of the frames that get through.
        curves.pop("dropped_frames", None)
        if "stuck_frames" in curves:
            curves["stuck_frames"] = np.where(shown != positions, 5.0, 0)
        names, severities = list(curves), np.stack(list(curves.values()))
        return [Segment(names[own.argmax()], int(own.max() + 0.5)) for own in severities.T]

    def apply(self, sensor: int, positions: Whole, clean: Pixels) -> Pixels:
        x = clean.astype(np.float32)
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

    def _struck(self, fault: str, sensor: int, positions: Whole) -> NDArray[np.bool_]:
        struck, times = np.zeros(len(positions), bool), self.times(positions)
        for course in self._courses[sensor]:
            if course.name == fault:
                struck |= uniform(course.key, times) < LOST * course.severity(times)
        return struck
