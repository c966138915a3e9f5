"""The field test's table, and the limits that it must keep."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rich.table import Table

from stream_tta.reporting.cells import figure, table_of

from .frames import SOUND_FRAMES
from .models import PARKING

LEVELS = ("frozen", "tracking", "learning")
_FEW_CLASSES, _TELLING_FRAMES, _ALERT_FRAMES = 2, 50, 300


class Answer(NamedTuple):
    camera: str
    part: str
    truth: str
    wrong: bool
    frozen_wrong: bool
    level: str
    alerts: int
    """That its camera has raised so far, with no labels."""


Streams = Mapping[str, Sequence[Answer]]


def errors(answers: Sequence[Answer]) -> tuple[float, float]:
    """The frozen model's and live mode's, in per cent."""
    frozen, live = 100 * np.mean([(one.frozen_wrong, one.wrong) for one in answers], 0)
    return frozen, live


def split(answers: Sequence[Answer], field: str) -> dict[str, list[Answer]]:
    groups: dict[str, list[Answer]] = {}
    for one in answers:
        groups.setdefault(getattr(one, field), []).append(one)
    return groups


def field_table(streams: Streams) -> Table:
    headers = ["Stream", "Frames", "Frozen", "Live", "Tracking", "Learning", "Alerts"]
    headers += ["Classes: frozen, live"]
    rows = []
    for name, answers in streams.items():
        rows.append(_row(name, answers))
        for field in ("camera", "part"):
            if len(groups := split(answers, field)) > 1:
                rows += (_row(f"  {key or 'the rest'}", own) for key, own in groups.items())
    return table_of(headers, rows, title="Errors, and frames at each level, in per cent")


def _row(name: str, answers: Sequence[Answer]) -> list[str]:
    levels = (100 * np.mean([one.level == level for one in answers]) for level in LEVELS[1:])
    figures = *map(figure, errors(answers)), *(figure(share, 0) for share in levels)
    return [name, f"{len(answers):,}", *figures, str(alerts(answers)), _classes(answers)]


def alerts(answers: Sequence[Answer]) -> int:
    return sum(own[-1].alerts - own[0].alerts for own in split(answers, "camera").values())


def alerted_in_time(degraded: Sequence[Answer]) -> list[bool]:
    cameras = split(degraded, "camera").values()
    return [alerts(own[SOUND_FRAMES:][:_ALERT_FRAMES]) > 0 for own in cameras]


def _classes(answers: Sequence[Answer]) -> str:
    """Of many, the one that has gained least."""
    groups = sorted(split(answers, "truth").items())
    known = {name: errors(own) for name, own in groups if len(own) >= _TELLING_FRAMES}
    if known and len(groups) > _FEW_CLASSES:
        worst = max(known, key=lambda name: known[name][1] - known[name][0])
        known = {f"at worst {worst}:": known[worst]}
    return "; ".join(f"{name} {frozen:.1f}, {live:.1f}" for name, (frozen, live) in known.items())


class Limit(NamedTuple):
    what: str
    found: float
    most: float


def limits(streams: Streams) -> Iterator[Limit]:
    """For the full form. All but the alerts are errors, or differences between two."""

    def worse(answers: Sequence[Answer]) -> float:
        frozen, live = errors(answers)
        return live - frozen

    for model in PARKING:
        yield Limit(f"car park, {model}, over frozen", worse(streams[f"car park, {model}"]), 0.2)
        for stream, most in ((f"car park, {model}", 1), (f"degraded car park, {model}", 2)):
            cameras = split(streams[stream], "camera").values()
            yield Limit(f"{stream}, worst camera over frozen", max(map(worse, cameras)), most)
        yield Limit(f"car park, {model}, alerts", alerts(streams[f"car park, {model}"]), 1)
        silent = alerted_in_time(streams[f"degraded car park, {model}"]).count(False)
        yield Limit(f"degraded car park, {model}, cameras with no alert in time", silent, 1)
        cleaned = split(streams[f"cleaned car park, {model}"], "part")["after cleaning"]
        yield Limit(f"cleaned car park, {model}, over frozen", worse(cleaned), 1)
    frozen, live = errors([a for model in PARKING for a in streams[f"degraded car park, {model}"]])
    yield Limit("degraded car park, all models", live, 0.75 * frozen)
    for stream, error in {
        f"car park, {PARKING[0]}": 6.6,
        "signs": 3.0,
        "cifar, continual": 22,
        "cifar, mixed": 26,
        "cifar, correlated": 23,
        "cifar, correlated, class prior": 15,
    }.items():
        yield Limit(stream, errors(streams[stream])[1], error)
    for stream in ("lopsided, clean", "lopsided, fog"):
        rare = split(streams[stream], "part")["other classes"]
        yield Limit(f"{stream}, other classes over frozen", worse(rare), 1)
    dplot, bn = (split(streams[f"imagenet, {method}"], "part") for method in ("dplot", "bn"))
    yield Limit("imagenet, over frozen", worse(dplot[""]), -14)
    yield Limit("imagenet, over bn", worse(dplot[""]) - worse(bn[""]), -0.01)
    yield Limit("imagenet, clean over frozen", worse(dplot["clean from the 100th"]), 1.5)
