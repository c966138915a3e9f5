"""Sensors' histories as curves over one axis of time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_tta.durations import axis_unit
from stream_tta.evaluator.history import Interval
from stream_tta.feeds.store import TimelineMark
from stream_tta.reporting.cells import counts_frames, is_clock
from stream_tta.scenarios.catalogue import FRAME_INTERVAL
from stream_tta.transport.records import NO_DOMAIN

_POINTS = 240
_POINT_FRAMES = 40
_POINT_LABELS = 10
_SUMS: tuple[str, ...] = "answered", "judged", "compared", "changed", "drift", "drift_frames"
_SUMS += "frames", "weight", "wrong", "frozen_frames", "frozen_wrong"
_BAND_POINTS = 600
_JUMP = 100

Numbers = NDArray[np.float64]
Chart = dict[str, Any]


class _Axis(NamedTuple):
    title: str
    unit: float | None
    """In milliseconds. None for dates."""

    def at(self, time: float) -> float | str:
        if self.unit:
            return round(time / self.unit, 4)
        return datetime.fromtimestamp(time / 1000, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]


def chart_of(
    sensors: Sequence[Sequence[Interval]],
    mistakes: Sequence[Numbers],
    marks: Iterable[TimelineMark],
    manifest: Mapping[str, Any],
    error_limit: float | None = None,
) -> Chart | None:
    """`mistakes` are each model's in each interval, as reckoned."""
    if not sensors:
        return None
    spans = list(map(_spans, sensors))
    low = min(span.min() for span in spans)
    high = max(np.nextafter(low, np.inf), low + 1, *(span.max() for span in spans))
    answered = sum(interval.answered for own in sensors for interval in own)
    points = max(1, min(_POINTS, max(map(len, sensors)), answered // _POINT_FRAMES))
    edges, axis = np.linspace(low, high, points + 1), _axis(manifest, low, high)
    pooled = sum(_spread(*own, edges) for own in zip(sensors, mistakes, spans, strict=True))
    sums = dict(zip((*_SUMS, "ours", "theirs"), np.transpose(pooled), strict=True))
    measured = sums["frames"] >= np.minimum(_POINT_LABELS, sums["answered"] / 2)

    def curve(name: str, part: str, whole: str, where: Any = True, **more: Any) -> list[Chart]:
        known, scale = (sums[whole] > 0.5) & where, 1 if part == "drift" else 100
        rows = zip(sums[part].tolist(), sums[whole].tolist(), known.tolist(), strict=True)
        values = [round(scale * a / b, 4) if shown else None for a, b, shown in rows]
        return [{"name": name, "y": values, **more}] if known.any() else []

    if sums["judged"].any():
        errors = curve("Adapted", "ours", "answered", measured, colour=0)
        compared = measured & (sums["compared"] > sums["answered"] - 0.5)
        errors += curve("Frozen", "theirs", "answered", compared, colour=1)
        errors += curve(
            "Adapted, estimated", "ours", "answered", ~measured, colour=0, estimated=True
        )
    else:  # predictions of version 1 have no risks
        errors = curve("Adapted", "wrong", "weight", measured, colour=0)
        errors += curve("Frozen", "frozen_wrong", "frozen_frames", measured, colour=1)
    simulation = manifest.get("simulation", {})
    return {
        "axis": axis.title,
        "range": [axis.at(low), axis.at(high)],
        "x": [axis.at(time) for time in ((edges[:-1] + edges[1:]) / 2).tolist()],
        "error": errors,
        "limits": {
            "error": error_limit or simulation.get("error_limit"),
            "drift": simulation.get("drift_limit"),
        },
        "drift": curve("Drift", "drift", "drift_frames"),
        "changed": curve("Changed", "changed", "compared"),
        "bands": [
            {"name": name, "from": axis.at(start), "to": axis.at(end)}
            for name, start, end in _bands(sensors, spans, low, high)
        ],
        "marks": [
            {"x": axis.at(mark.time), **mark.model_dump(include={"kind", "name", "message"})}
            for mark in marks
            if mark.time is not None and low <= mark.time <= high
        ],
    }


def _spans(own: Sequence[Interval]) -> Numbers:
    """Each interval's start and end. One across a long silence, or a clock's jump, is put after."""
    spans = np.sort(np.array([(s.start, s.end) for s in own], float))
    paces = (spans[:, 1] - spans[:, 0]) / [interval.answered for interval in own]
    jumps = paces > _JUMP * max(1, float(np.median(paces)))
    spans[jumps, 0] = spans[jumps, 1]
    return spans


def _axis(manifest: Mapping[str, Any], low: float, high: float) -> _Axis:
    if counts_frames(manifest):
        return _Axis("Frames of each sensor", FRAME_INTERVAL)
    if is_clock(low) and is_clock(high):
        return _Axis("The frames' time, UTC", None)
    name, unit = axis_unit(high)
    return _Axis(f"The frames' time, in {name}", unit)


def _spread(own: Sequence[Interval], mistakes: Numbers, span: Numbers, edges: Numbers) -> Numbers:
    """The sums between each two edges. An interval is shared among those that it overlaps."""
    start, length = span[:, :1], np.maximum(span[:, 1:] - span[:, :1], 1e-3)
    before = ((edges - start) / length).clip(0, 1)
    before[:, -1] = 1
    sums: Numbers = np.diff(before).T @ np.c_[list(map(attrgetter(*_SUMS), own)), mistakes]
    return sums


def _bands(
    sensors: Sequence[Sequence[Interval]], spans: Sequence[Numbers], low: float, high: float
) -> list[tuple[str, float, float]]:
    """Where most of the sensors that have labels are in one domain."""
    edges = np.linspace(low, high, _BAND_POINTS + 1)
    middles, columns = (edges[:-1] + edges[1:]) / 2, []
    for own, span in zip(sensors, spans, strict=True):
        if any(interval.frames for interval in own):
            names = [None, *(s.domain if s.lead > s.frames / 2 else None for s in own)]
            places = np.searchsorted(span[:, 0], middles, "right")
            columns.append([names[place] for place in places.tolist()])
    leaders = [Counter(row).most_common(1)[0] for row in zip(*columns, strict=True)]
    bands, place = [], 0
    for name, run in groupby(name if 2 * votes > len(columns) else None for name, votes in leaders):
        start, place = place, place + len(list(run))
        if name and name != NO_DOMAIN:
            bands.append((name, float(edges[start]), float(edges[place])))
    return bands
