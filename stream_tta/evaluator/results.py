"""The partitions' totals as one result: the content of results.json and of `status --json`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from stream_tta.evaluator.totals import Counts, Series, Totals

VERSION = 1

Results = dict[str, Any]


def summarise(partitions: Sequence[Totals], worker: Mapping[str, Any]) -> Results:
    """Errors are in per cent, and None where nothing has been scored."""
    series = [one for totals in partitions for one in totals.series]
    domains = defaultdict(list)
    for one in sorted(series, key=lambda one: (one.first, one.domain, one.severity)):
        domains[one.domain, one.severity].append(one)
    replay = next((totals.replay for totals in partitions if totals.replay), {})
    answered = sum(sum(totals.answered.values()) for totals in partitions)
    return {
        "version": VERSION,
        **_scores(series),
        "frames_per_second": _frames_per_second(partitions, answered),
        "answered": answered,
        **{
            name: sum(getattr(totals, name) for totals in partitions)
            for name in ("waiting_labels", "unmatched_labels", "bad_records")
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
        "manifest": {"stream_tta": version("stream-tta"), **replay, **worker},
    }


def plain_number(value: float) -> float:
    """5, and not 5.0."""
    return int(value) if value == int(value) else value


def _scores(series: Sequence[Series]) -> dict[str, Any]:
    counts = Counts.pooled(one.cumulative for one in series)
    return {"frames": counts.frames, **_errors(counts)}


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
