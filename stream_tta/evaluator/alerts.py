"""When an alert fires and resolves, and the log of those that have."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from stream_tta.durations import show_duration
from stream_tta.evaluator.history import Interval
from stream_tta.evaluator.reckoning import Reckoning, recent_of
from stream_tta.evaluator.sums import commonest
from stream_tta.evaluator.vitals import Vitals
from stream_tta.feeds.store import ROLES, UNREADABLE_FRAMES, Pulse, SensorActivity
from stream_tta.transport.records import Alert

KEPT = 1000
USUAL_LIMIT = 25
"""Of the error, in per cent."""
LEAST_FRAMES = 100
EARLIEST = 0.8
"""Of the limit: an estimate that is lower raises no alert, however unsure it is."""
RECOVERED = 0.8
"""Of the error that raises an alert: one that hovers about it is one alert."""
DEGRADED, SOUND = 0.7, 0.2
"""Shares of the recent frames that have a diagnosis."""
SILENT_GAPS = 5
"""A slow camera is silent only after so many of its usual gaps between frames."""


class AlertLog(BaseModel):
    firing: dict[str, Alert] = {}
    """By kind and sensor."""
    latest: list[Alert] = []
    count: int = 0
    """Of all that there have been."""
    told: dict[str, int] = {}
    """How many of those each channel has been given."""

    def of_sensor(self, sensor: str) -> "AlertLog":
        firing = {key: alert for key, alert in self.firing.items() if alert.sensor == sensor}
        return AlertLog(firing=firing, latest=[one for one in self.latest if one.sensor == sensor])

    def since(self, told: int, until: int) -> Iterator[tuple[int, Alert]]:
        """Each with its number, from 1."""
        numbered = enumerate(self.latest, start=self.count - len(self.latest) + 1)
        return ((number, alert) for number, alert in numbered if told < number <= until)

    def fire(self, kind: str, sensor: str | None, time: int, message: str, salt: int = 0) -> None:
        """Unless it is firing. `salt` tells apart the alerts of a camera whose clock stands."""
        if (key := f"{kind} {sensor or ''}") not in self.firing:
            name = hashlib.sha256(json.dumps([key, time, salt]).encode()).hexdigest()[:16]
            facts = {"sensor": sensor, "kind": kind, "time": time, "message": message}
            self.firing[key] = self._add(Alert(id=f"{name}-firing", state="firing", **facts))

    def resolve(self, kind: str, sensor: str | None, time: int, message: str) -> None:
        if fired := self.firing.pop(f"{kind} {sensor or ''}", None):
            news = {"id": fired.id.replace("firing", "resolved"), "state": "resolved"}
            self._add(fired.model_copy(update=news | {"time": time, "message": message}))

    def retire(self, sensor: str, time: int) -> None:
        for alert in [one for one in self.firing.values() if one.sensor == sensor]:
            self.resolve(alert.kind, sensor, max(time, alert.time), f"{sensor!r} is retired.")

    def _add(self, alert: Alert) -> Alert:
        self.latest, self.count = [*self.latest, alert][-KEPT:], self.count + 1
        return alert

    def check_answers(
        self, sensor: str, own: Sequence[Interval], vitals: Vitals, limit: float
    ) -> None:
        latest = recent_of(own)
        answers = sum(one.answered for one in latest)
        if sum(one.judged for one in latest) < LEAST_FRAMES:
            return
        looks = sum((Counter(one.diagnoses) for one in latest if one.diagnoses), Counter[str]())
        diagnosis, faulty = commonest(looks, answers), looks.total() / answers
        time, salt = own[-1].end, own[-1].first + own[-1].answered
        vitals.onset = vitals.onset if looks else None
        if faulty <= SOUND:
            self.resolve("degraded", sensor, time, f"The frames of {sensor!r} look sound again.")
        fresh_fault = faulty >= DEGRADED and f"degraded {sensor}" not in self.firing
        if not fresh_fault and self._error_stands(sensor, own, latest, limit):
            return
        recent = Reckoning([(sensor, own)]).recent[sensor]
        estimate = recent.error
        assert estimate
        error = 100 * estimate.rate
        about = f"{'Roughly' if recent.rough else 'About'} {error:.0f}% of"
        about = "Under 1% of" if error < 1 else about
        wrong = f"{about} the answers for {sensor!r} are wrong"
        # A failing camera that is missed costs more than an early visit. So the estimate is given
        # about one standard deviation, which labels shrink.
        alarming = max(EARLIEST * limit, limit - 100 * (estimate.high - estimate.rate) / 2)
        if error > alarming:
            cause = f" Its frames look {diagnosis}." if diagnosis else ""
            over = "over" if error > limit else "and the truth may be over"
            message = f"{wrong}, {over} the limit of {limit:g}%.{cause}"
            self.fire("error", sensor, time, message, salt)
        elif error <= RECOVERED * alarming:
            self.resolve("error", sensor, time, f"{wrong}, within the limit again.")
        if fresh_fault:
            since = f", since about the frame {vitals.onset!r}" if vitals.onset else ""
            harm = "" if diagnosis == "stuck" else f" {about} its answers are wrong."
            message = f"The frames of {sensor!r} look {diagnosis}{since}.{harm}"
            self.fire("degraded", sensor, time, message, salt)

    def _error_stands(
        self, sensor: str, own: Sequence[Interval], latest: Sequence[Interval], limit: float
    ) -> bool:
        """Whether it shows at a glance that a reckoning would change nothing, as it mostly does."""
        if all(one.frames == one.answered == one.weight for one in latest):
            wrong = sum(one.wrong for one in latest)
        elif not any(one.frames for one in own):
            wrong = sum(one.risk for one in latest)
        else:
            return False
        error = 100 * wrong / sum(one.answered for one in latest)
        firing = f"error {sensor}" in self.firing
        return error > RECOVERED * limit if firing else error <= EARLIEST * limit

    def check_readable(self, sensor: str, vitals: Vitals, time: int, reason: str = "") -> None:
        if max(vitals.damaged, vitals.refused) >= UNREADABLE_FRAMES:
            message = f"The frames of {sensor!r} cannot be read ({reason or 'damaged'})."
            self.fire("unreadable", sensor, time, message, self.count)
        elif not (vitals.damaged or vitals.refused):
            self.resolve("unreadable", sensor, time, f"The frames of {sensor!r} can be read again.")

    def check_silence(
        self, sensor: str, own: SensorActivity, worker: Pulse, timeout: float
    ) -> None:
        """By the worker's clock, and only for as long as it has been listening."""
        if own.heard is None or worker.listening is None:
            return
        (since, until), patience = worker.listening, max(timeout, SILENT_GAPS * own.gap)
        fired = self.firing.get(f"silent {sensor}")
        if fired and 1000 * own.heard > fired.time:
            self.resolve("silent", sensor, round(1000 * own.heard), f"{sensor!r} is sending again.")
        elif until - max(since, own.heard) > patience:
            quiet = show_duration(1000 * round(until - own.heard))
            self.fire(
                "silent", sensor, round(1000 * until), f"{sensor!r} has sent nothing for {quiet}."
            )

    def check_role(self, role: str, pulses: dict[int, Pulse], now: float) -> None:
        """`pulses` are of the partitions that the role has ever held."""
        if stopped := {number: one for number, one in pulses.items() if one.stopped}:
            quiet = max(one.quiet for one in stopped.values())
            some = "" if len(stopped) == len(pulses) else f" in {len(stopped)} of the partitions"
            harm = "No frame is answered" if role == "worker" else "Nothing is counted"
            command = ROLES[role].split()[0]
            message = f"The {role} has stopped{some}. {harm} until 'stream-tta {command}' runs."
            self.fire(f"{role}_stopped", None, 1000 * round(now - quiet), message)
        elif pulses:
            self.resolve(
                f"{role}_stopped", None, round(1000 * now), f"The {role} is running again."
            )
