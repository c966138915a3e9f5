"""The partitions' totals as one result: the content of results.json and of `status --json`."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from stream_tta.evaluator.reliability import assess
from stream_tta.evaluator.totals import Condition, Counts, Series, Totals

VERSION = 1
_Z = 1.959964
"""For 95%."""
_LABEL_COUNTS = ("waiting_labels", "unmatched_labels", "repeated_labels", "corrected_labels")

Results = dict[str, Any]


def summarise(partitions: Sequence[Totals], worker: Mapping[str, Any]) -> Results:
    """Errors are in per cent, and None where nothing has been scored."""
    series = [one for totals in partitions for one in totals.series if one.cumulative.frames]
    domains = defaultdict(list)
    for one in sorted(series, key=lambda one: (one.first, one.domain, one.severity)):
        domains[one.domain, one.severity].append(one)
    replay = next((totals.replay for totals in partitions if totals.replay), {})
    answered = sum(sum(totals.answered.values()) for totals in partitions)
    timelines = {name: one for totals in partitions for name, one in totals.timelines.items()}
    return {
        "version": VERSION,
        **_scores(series),
        "frames_per_second": _frames_per_second(partitions, answered),
        "answered": answered,
        "coverage": _per_cent(sum(one.cumulative.frames for one in series), answered),
        **{
            name: sum(getattr(totals, name) for totals in partitions)
            for name in (*_LABEL_COUNTS, "bad_records")
        },
        "domains": [
            {
                "domain": domain,
                "severity": plain_number(severity),
                **_scores(group),
                **_rolling(group),
            }
            for (domain, severity), group in domains.items()
        ],
        **({"levels": _levels(series)} if replay.get("scenario") == "gradual" else {}),
        **(
            {"reliability": assess(timelines, replay["simulation"])}
            if "simulation" in replay
            else {}
        ),
        "sensors": _sensors(partitions, series),
        "manifest": {"stream_tta": version("stream-tta"), **replay, **worker},
    }


def plain_number(value: float) -> float:
    """5, and not 5.0."""
    return int(value) if value == int(value) else value


def _scores(series: Sequence[Series]) -> dict[str, Any]:
    counts = Counts.pooled(one.cumulative for one in series)
    return {
        "frames": counts.frames,
        **_errors(counts),
        "error_interval": _interval(counts.wrong, counts.frames),
        "frozen_error_interval": _interval(counts.frozen_wrong, counts.frozen_frames),
    }


def _levels(series: Sequence[Series]) -> dict[str, Any]:
    """The paper's means over segments. A replay's segments are of one length, so frames serve."""
    return {"1-5": _scores(series), "5": _scores([one for one in series if one.severity == 5])}


def _sensors(partitions: Sequence[Totals], series: Sequence[Series]) -> list[dict[str, Any]]:
    answered: Counter[str] = Counter()
    conditions: defaultdict[str, Condition] = defaultdict(Condition)
    for totals in partitions:
        answered.update(totals.answered)
        conditions |= totals.conditions
    own = defaultdict(list)
    for one in series:
        own[one.sensor].append(one)
    return [
        {
            "sensor": name,
            "answered": count,
            **(scores := _scores(own[name])),
            "coverage": _per_cent(scores["frames"], count),
            **conditions[name].model_dump(),
        }
        for name, count in sorted(answered.items())
    ]


def _interval(wrong: int, frames: int) -> list[float] | None:
    """Wilson's score interval, in per cent."""
    if not frames:
        return None
    centre = wrong + _Z**2 / 2
    spread = _Z * math.sqrt(wrong * (frames - wrong) / frames + _Z**2 / 4)
    bounds = ((centre + side * spread) / (frames + _Z**2) for side in (-1, 1))
    return [100 * min(1, max(0, bound)) for bound in bounds]


def _rolling(series: Sequence[Series]) -> dict[str, float | None]:
    counts = Counts.pooled(window for one in series for window in one.windows.values())
    return {f"rolling_{name}": value for name, value in _errors(counts).items()}


def _errors(counts: Counts) -> dict[str, float | None]:
    return {
        "error": _per_cent(counts.wrong, counts.frames),
        "frozen_error": _per_cent(counts.frozen_wrong, counts.frozen_frames),
    }


def _per_cent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _frames_per_second(partitions: Sequence[Totals], answered: int) -> float | None:
    """From the first predictions to the latest. The first were made before that span began."""
    times = [t for p in partitions for t in (p.first_time, p.last_time) if t is not None]
    if not times or min(times) == max(times):
        return None
    early = sum(p.answered_at_first for p in partitions if p.first_time == min(times))
    return 1000 * (answered - early) / (max(times) - min(times))
