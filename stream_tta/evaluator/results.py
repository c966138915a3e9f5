"""The partitions' totals as one result: the content of results.json and of `status --json`."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from operator import attrgetter, itemgetter
from statistics import NormalDist
from typing import Any

from stream_tta.evaluator.estimates import Estimate, Z, about
from stream_tta.evaluator.history import RETIRED, Interval
from stream_tta.evaluator.reckoning import Figures, Reckoning, recent_of
from stream_tta.evaluator.reliability import assess
from stream_tta.evaluator.sums import Counts, Evidence, Risks, commonest
from stream_tta.evaluator.totals import BundleTotals, ByClass, Latest, Series, Totals
from stream_tta.evaluator.vitals import Vitals
from stream_tta.feeds.store import UNREADABLE_FRAMES, SensorActivity
from stream_tta.transport.records import Alert

VERSION = 1
TELLING_LABELS, MOST_FRAMES = 20, 0.85
"""So many labels speak for the whole, if they stand for that share of it."""
_FALSE_HARM = 0.05
"""The chance that some class is called harmed when none is."""
_LABELS = ("waiting_labels", "unmatched_labels", "repeated_labels", "corrected_labels")

Results = dict[str, Any]


def summarise(
    partitions: Sequence[Totals],
    worker: Mapping[str, Any],
    dead_letters: Sequence[Mapping[str, Any]] = (),
    activity: Mapping[str, SensorActivity] | None = None,
    bundle_names: Mapping[str, str] | None = None,
) -> Results:
    """Errors are in per cent, and None where nothing has been scored."""
    series = [one for totals in partitions for one in totals.series if one.cumulative.frames]
    domains = defaultdict(list)
    for one in sorted(series, key=lambda one: (one.first, one.domain, one.severity)):
        domains[one.domain, one.severity].append(one)
    replay = next((totals.replay for totals in partitions if totals.replay), {})
    answered = sum(sum(totals.answered.values()) for totals in partitions)
    timelines = {name: one for totals in partitions for name, one in totals.timelines.items()}
    simulation = replay.get("simulation")
    reckoning = reckon(partitions)
    names = worker.get("classes", ())
    return {
        "version": VERSION,
        **_judged(_scores(series), reckoning.fleet, answered),
        "error_limit": next((one.error_limit for one in partitions if one.error_limit), None),
        "alerts": _in_order(alert for one in partitions for alert in one.alerts.latest),
        "firing": _in_order(alert for one in partitions for alert in one.alerts.firing.values()),
        "frames_per_second": _frames_per_second(partitions, answered),
        "answered": answered,
        "coverage": _per_cent(sum(one.cumulative.frames for one in series), answered),
        **{name: sum(getattr(totals, name) for totals in partitions) for name in _LABELS},
        "bad_records": sum(totals.bad_records for totals in partitions),
        "dead_letters": list(dead_letters),
        "domains": [
            {"domain": domain, "severity": plain_number(severity), **_scores(own), **_rolling(own)}
            | _unaided(Evidence.pooled(one.evidence for one in own))
            for (domain, severity), own in domains.items()
        ],
        **({"levels": _levels(series)} if replay.get("scenario") == "gradual" else {}),
        **({"reliability": assess(timelines, simulation)} if simulation else {}),
        "classes": _classes((own for one in partitions for own in one.classes.values()), names),
        "bundles": _bundles(partitions, worker, bundle_names or {}),
        "sensors": _sensors(partitions, series, reckoning, activity or {}, names),
        "manifest": {"stream_tta": version("stream-tta"), **replay, **worker},
    }


def reckon(partitions: Iterable[Totals]) -> Reckoning:
    """In the order of their names, so that sums round alike however sensors are shared out."""
    sensors = (own for totals in partitions for own in totals.history.sensors.items())
    return Reckoning(sorted(sensors, key=itemgetter(0)))


def plain_number(value: float) -> float:
    """5, and not 5.0."""
    return int(value) if value == int(value) else value


def _scores(series: Sequence[Series]) -> dict[str, Any]:
    return _measured(Counts.pooled(one.cumulative for one in series))


def _measured(counts: Counts) -> dict[str, Any]:
    return {
        "frames": counts.frames,
        **_errors(counts),
        "error_interval": _interval(counts, counts.wrong, counts.weight),
        "frozen_error_interval": _interval(counts, counts.frozen_wrong, counts.frozen_frames),
        "gain_interval": _gain(counts),
    }


def _estimated(estimates: Iterable[Estimate | None], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, one in zip(("estimated_error", "estimated_frozen_error"), estimates, strict=True):
        found[f"{prefix}{name}"] = one and 100 * one.rate
        found[f"{prefix}{name}_interval"] = one and [100 * one.low, 100 * one.high]
    return found


def _judged(scores: Results, own: Figures, answered: int) -> Results:
    """`scores` are of the labelled frames alone, and the rest is of all."""
    gain, interval = own.gain and 100 * own.gain.rate, None
    if (scores["frames"] == answered or not own.error) and scores["gain_interval"]:
        gain, interval = scores["frozen_error"] - scores["error"], scores["gain_interval"]
    elif own.gain and own.labels:
        rate, low, high = own.gain
        chance = Z * math.sqrt(own.changed_labels + 1) / answered
        below, above = math.hypot(rate - low, chance), math.hypot(high - rate, chance)
        interval = [100 * max(-1, rate - below), 100 * min(1, rate + above)]
    return {
        **scores,
        **_estimated((own.error, own.frozen)),
        "gain": gain if interval else None,
        "gain_interval": interval,
        "gain_is_exact": bool(interval) and own.changed_labels == own.changed,
        "rough": own.rough,
        "represented": 100 * own.reached,
        "picked_labels": own.picked,
        "unfair_labels": own.picked or (own.labels >= TELLING_LABELS and own.reached < MOST_FRAMES),
    }


def _unaided(evidence: Evidence) -> dict[str, Any]:
    """What some answers' risks say by themselves, which shows how good those are."""

    def estimate(own: Risks) -> Estimate | None:
        if own.answers <= 0:
            return None
        margin, rate = evidence.margins / max(1, evidence.adapted.answers), own.risk / own.answers
        return Estimate(
            rate, *map(float, about(rate, math.hypot(margin / Z, own.answers**-0.5 / 2)))
        )

    diagnosis = commonest(evidence.diagnoses, evidence.adapted.answers)
    return _estimated(map(estimate, (evidence.adapted, evidence.frozen))) | {"diagnosis": diagnosis}


def _in_order(alerts: Iterable[Alert]) -> list[dict[str, Any]]:
    ordered = sorted(alerts, key=lambda alert: (alert.time, alert.sensor or "", alert.kind))
    return [alert.model_dump() for alert in ordered]


def _levels(series: Sequence[Series]) -> dict[str, Any]:
    """The paper's means over segments. A replay's segments are of one length, so frames serve."""
    return {"1-5": _scores(series), "5": _scores([one for one in series if one.severity == 5])}


def _classes(parts: Iterable[ByClass], names: Sequence[str]) -> list[dict[str, Any]]:
    """A class is `harmed` if adapting is worse on it by more than chance explains in any."""
    counted = sorted(item for item in ByClass.pooled(parts).counts.items() if item[1].frames)
    z = NormalDist().inv_cdf(1 - _FALSE_HARM / max(1, len(counted)))
    return [
        {
            "label": label,
            "name": names[label] if label < len(names) else str(label),
            "frames": counts.frames,
            **_errors(counts),
            "harmed": bool((gain := _gain(counts, z)) and gain[1] < 0),
        }
        for label, counts in counted
    ]


def _bundles(
    partitions: Sequence[Totals], worker: Mapping[str, Any], names: Mapping[str, str]
) -> list[dict[str, Any]]:
    """In the order of their first answers."""
    names = {**names, worker.get("bundle_fingerprint", ""): worker.get("bundle", "")}
    parts = defaultdict(list)
    for one in sorted(
        (b for totals in partitions for b in totals.bundles), key=attrgetter("since")
    ):
        parts[one.fingerprint].append(one)
    return [
        {"bundle": key, "name": names.get(key), **_of_bundle(own)} for key, own in parts.items()
    ]


def _of_bundle(parts: Sequence[BundleTotals]) -> dict[str, Any]:
    domains = defaultdict(list)
    for key, counts in (item for one in parts for item in one.domains.items() if item[1].frames):
        severity, _, domain = key.partition(" ")
        domains[domain, float(severity)].append(counts)
    return {
        "answered": sum(one.answered for one in parts),
        **_measured(Counts.pooled(counts for own in domains.values() for counts in own)),
        **_unaided(evidence := Evidence.pooled(one.evidence for one in parts)),
        "rough": 2 * evidence.calibrated <= evidence.adapted.answers,
        "domains": [
            {"domain": domain, "severity": plain_number(severity), **_measured(Counts.pooled(own))}
            for (domain, severity), own in sorted(domains.items())
        ],
    }


def _sensors(
    partitions: Sequence[Totals],
    series: Sequence[Series],
    reckoning: Reckoning,
    activity: Mapping[str, SensorActivity],
    classes: Sequence[str],
) -> list[dict[str, Any]]:
    answered = Counter({name: 0 for name, own in activity.items() if own.unreadable})
    latest: defaultdict[str, Latest] = defaultdict(Latest)
    vitals: defaultdict[str, Vitals] = defaultdict(Vitals)
    skipped: dict[str, dict[str, int]] = {}
    recent, nothing = defaultdict[str, list[Interval]](list), Reckoning([]).fleet
    for totals in partitions:
        for name, intervals in totals.history.sensors.items():
            recent[name] += recent_of(intervals)
        answered.update(dict.fromkeys(totals.skipped, 0) | totals.answered)
        latest |= totals.conditions
        vitals |= totals.vitals
        skipped |= totals.skipped
    own = defaultdict(list)
    for one in series:
        own[one.sensor].append(one)
    return [
        {
            "sensor": name,
            "answered": count,
            **_judged(scores := _scores(own[name]), reckoning.lifetime.get(name, nothing), count),
            **_recent(Counts.pooled(recent[name]), reckoning.recent.get(name, nothing)),
            "coverage": _per_cent(scores["frames"], count),
            **latest[name].model_dump(exclude={"compared", "changed"}),
            "state": _state(latest[name].state, count, vitals[name], activity.get(name)),
            "changed": _per_cent(latest[name].changed, latest[name].compared),
            "skipped": skipped.get(name, {}),
            "classes": _classes(
                (one.classes[name] for one in partitions if name in one.classes), classes
            ),
        }
        for name, count in sorted(answered.items())
        if name != RETIRED
    ]


def _recent(counts: Counts, own: Figures) -> dict[str, Any]:
    scores = {"frames": counts.frames, **_errors(counts)}
    estimated = _estimated((own.error, own.frozen), "recent_")
    return {f"recent_{name}": value for name, value in scores.items()} | estimated


def _state(answering: str, answered: int, vitals: Vitals, known: SensorActivity | None) -> str:
    """The worker also knows what has happened since the sensor's last answer."""
    unread = max(vitals.damaged, known.unreadable if known else 0)
    if unread >= UNREADABLE_FRAMES or not answered:
        return "unreadable"
    if known is None or known.paused is None or answering == "set_aside":
        return answering
    return "frozen" if known.paused else answering.replace("frozen", "adapting")


def _interval(counts: Counts, wrong: float, frames: float) -> list[float] | None:
    """Wilson's score interval, in per cent. Uneven weights are worth fewer frames, after Kish."""
    if not frames:
        return None
    worth = counts.weight / (counts.weight + counts.surplus_squares)
    wrong, frames = worth * wrong, worth * frames
    centre = wrong + Z**2 / 2
    spread = Z * math.sqrt(max(0, wrong * (frames - wrong)) / frames + Z**2 / 4)
    bounds = ((centre + side * spread) / (frames + Z**2) for side in (-1, 1))
    return [100 * min(1, max(0, bound)) for bound in bounds]


def _gain(counts: Counts, z: float = Z) -> list[float] | None:
    """The frozen model's error less the adapted one's, on the same frames, after McNemar."""
    if not counts.frames or counts.frozen_frames < counts.weight:
        return None
    unseen = (counts.weight + counts.surplus_squares) / counts.frames  # one more that differs
    spread = z * math.sqrt(counts.wrong + counts.frozen_wrong + counts.discord + unseen)
    gain = counts.frozen_wrong - counts.wrong
    return [100 * min(1, max(-1, (gain + side * spread) / counts.weight)) for side in (-1, 1)]


def _rolling(series: Sequence[Series]) -> dict[str, float | None]:
    counts = Counts.pooled(bucket for one in series for bucket in one.windows.values())
    return {f"rolling_{name}": value for name, value in _errors(counts).items()}


def _errors(counts: Counts) -> dict[str, float | None]:
    return {
        "error": _per_cent(counts.wrong, counts.weight),
        "frozen_error": _per_cent(counts.frozen_wrong, counts.frozen_frames),
    }


def _per_cent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None


def _frames_per_second(partitions: Sequence[Totals], answered: int) -> float | None:
    """From the first predictions to the latest. The first were made before that span began."""
    times = [t for p in partitions for t in (p.first_time, p.last_time) if t is not None]
    if not times or min(times) == max(times):
        return None
    early = sum(p.answered_at_first for p in partitions if p.first_time == min(times))
    return 1000 * (answered - early) / (max(times) - min(times))
