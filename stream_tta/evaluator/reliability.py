"""A simulation's results in an engineer's terms. Times are simulated milliseconds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from stream_tta.evaluator.totals import Timeline, TimeWindow

_SIDES = {"": "error", "frozen_": "frozen_error"}
"""The prefix of each model's results, and its error's name."""


class _Span(NamedTuple):
    start: int
    frames: int
    error: float | None
    frozen_error: float | None
    drift: float | None
    touched: bool
    degraded: bool


def assess(timelines: Mapping[str, Timeline], simulation: Mapping[str, Any]) -> dict[str, Any]:
    length, limit = simulation["window"], simulation["error_limit"]
    together = defaultdict(list)
    sensors = []
    for name, timeline in sorted(timelines.items()):
        for number, window in timeline.windows.items():
            together[number].append(window)
        spans = _spans(timeline.windows, length)
        sensors.append(
            {
                "sensor": name,
                **_endurance(spans, limit),
                "recoveries": _recoveries(spans, length, limit, events_of(name, simulation)),
                **_alarms(spans, simulation["drift_limit"]),
            }
        )
    fleet = _spans({number: TimeWindow.pooled(parts) for number, parts in together.items()}, length)
    shown = ("start", "frames", "error", "frozen_error", "drift")
    return {
        **_endurance(fleet, limit),
        "sensors": sensors,
        "windows": [{key: getattr(span, key) for key in shown} for span in fleet],
    }


def events_of(sensor: str, simulation: Mapping[str, Any]) -> list[tuple[int, str]]:
    """Each time that something happens to the sensor, and what."""
    end = simulation["duration"]
    return sorted(
        (at, event["event"])
        for event in simulation["events"]
        if sensor in event["sensors"]
        for at in range(event["at"], end, event["every"] or end)
    )


def _spans(windows: Mapping[int, TimeWindow], length: int) -> list[_Span]:
    """A window with under a quarter of the fullest's frames is too noisy to judge by."""
    least = max([1, *(window.frames / 4 for window in windows.values())])
    return [
        _Span(
            start=number * length,
            frames=w.frames,
            error=100 * w.wrong / w.weight,
            frozen_error=100 * w.frozen_wrong / w.frozen_frames if w.frozen_frames else None,
            drift=w.drift / w.drift_frames if w.drift_frames else None,
            touched=w.touched > 0,
            degraded=2 * w.degraded > w.frames,
        )
        for number, w in sorted(windows.items())
        if w.frames >= least
    ]


def _errors(spans: Sequence[_Span], name: str) -> list[tuple[int, float]]:
    return [(span.start, error) for span in spans if (error := getattr(span, name)) is not None]


def _endurance(spans: Sequence[_Span], limit: float) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for prefix, name in _SIDES.items():
        errors = _errors(spans, name)
        worst = max(errors, key=lambda pair: pair[1], default=None)
        results[f"{prefix}time_to_limit"] = next((t for t, error in errors if error > limit), None)
        results[f"{prefix}worst_window"] = worst and {"start": worst[0], "error": worst[1]}
    return results


def _recoveries(
    spans: Sequence[_Span], length: int, limit: float, events: Sequence[tuple[int, str]]
) -> list[dict[str, Any]]:
    """From each event to the first window within the limit, if that comes before the next event.

    With the errors of the last whole window before it, and of the first after.
    """
    recoveries = []
    for number, (at, event) in enumerate(events):
        if spans and spans[0].start <= at <= spans[-1].start:
            end = next((later for later, _ in events[number:] if later > at), spans[-1].start + 1)
            following = [span for span in spans if span.start >= at]
            after = [span for span in following if span.start < end] or following[:1]
            times = {
                f"{prefix}time": next((t - at for t, e in _errors(after, name) if e <= limit), None)
                for prefix, name in _SIDES.items()
            }
            before = [span for span in spans if span.start + length <= at][-1:]
            errors = {
                f"{name}_{when}": next((error for _, error in _errors(own, name)), None)
                for when, own in (("before", before), ("after", following[:1]))
                for name in _SIDES.values()
            }
            recoveries.append({"event": event, "at": at, **times, **errors})
    return recoveries


def _alarms(spans: Sequence[_Span], limit: float) -> dict[str, Any]:
    """An alarm is a run of windows whose drift is over the limit. A false one starts clean."""
    read = [(span, span.drift > limit) for span in spans if span.drift is not None]
    detections = []
    for degraded, group in groupby(read, lambda pair: pair[0].degraded):
        if degraded:
            starts = [(span.start, alarm) for span, alarm in group]
            delay = next((start - starts[0][0] for start, alarm in starts if alarm), None)
            detections.append({"start": starts[0][0], "delay": delay})
    onsets = [next(group)[0] for alarm, group in groupby(read, lambda pair: pair[1]) if alarm]
    return {
        "detections": detections,
        "false_alarms": sum(not span.touched for span in onsets) if read else None,
        "clean_windows": sum(not span.touched for span, _ in read),
    }
