"""One effect on one sensor: how severe it is at any time, and which pattern it has."""

import numpy as np

from stream_tta.corruptions.effects import EFFECTS
from stream_tta.scenarios.simulation.chance import Floats, Whole, key_of, uniform
from stream_tta.scenarios.simulation.curves import Walk
from stream_tta.scenarios.simulation.plan import Effect, Event, Plan

LEVELS = 32
"""In a step of severity. Frames at one level are degraded together, which is far faster."""
NEVER = -1


class Course:
    def __init__(self, effect: Effect, events: list[Event], shared: int, sensor: str) -> None:
        self.name = effect.effect
        self.key = key_of(shared, sensor)
        self._effect, self._events = effect, events
        together = isinstance(effect.severity, Walk) and effect.severity.shared
        self._curve_key = shared if together else self.key

    def last_reset(self, times: Whole) -> Whole:
        """The time of the latest event that has cleared the effect since its onset, or NEVER."""
        latest = np.full(len(times), NEVER)
        for event in self._events:
            last = times - (times - event.at) % event.every if event.every else event.at
            latest = np.where(times >= event.at, np.maximum(latest, last), latest)
        return np.where(latest > self._effect.onset, latest, NEVER)

    def severity(self, times: Whole) -> Floats:
        effect, resets = self._effect, self.last_reset(times)
        values = effect.severity.at(times, self._curve_key)
        for reset in np.unique(resets[resets != NEVER]).tolist():
            after, key = resets == reset, key_of(self._curve_key, reset)
            values[after] = effect.severity.since(reset, times[after], key)
        if effect.vary:
            values *= 1 + effect.vary * (2 * uniform(key_of(self.key, "vary"), 0) - 1)
        if effect.fade_in:
            values *= _through(effect.fade_in, times)
        if effect.fade_out:
            values *= 1 - _through(effect.fade_out, times)
        rounded: Floats = np.rint(values.clip(0, 5) * LEVELS) / LEVELS
        return rounded


def _through(fade: tuple[int, int], times: Whole) -> Floats:
    start, end = fade
    return np.interp(times, (min(start, end - 1), end), (0, 1))


def courses_of(plan: Plan, number: int, seed: int) -> list[Course]:
    """A sensor's, in physical order. None depends on what other kinds the file has."""
    name, courses = plan.sensors[number], []
    for kind in EFFECTS:
        for repeat, effect in enumerate(e for e in plan.effects if e.effect == kind):
            if effect.reaches(name, number):
                events = [e for e in plan.events if e.reaches(name, number) and e.clears(kind)]
                courses.append(Course(effect, events, key_of(seed, kind, repeat), name))
    return courses
