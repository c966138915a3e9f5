"""Several methods' error over time, from their predictions.csv files, and as a picture."""

import csv
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_tta.transport.records import NO_DOMAIN

_POINTS = 135
_LEAST_FRAMES = 200
"""For a point, where the stream has enough."""
_MOST_NAMES = 30
_STYLES = ("-", "--", ":", "-.")

Rows = Iterator[tuple[int, dict[str, str]]]


class Curves(NamedTuple):
    """Over the frames of each sensor."""

    span: tuple[int, int]
    middles: list[float]
    errors: dict[str, list[float]]
    domains: list[tuple[str, int, int]]
    """With their starts and ends. Empty if there are too many to name."""
    labelled: bool
    """If not, `errors` are the answers that differ from the frozen model's."""


def read_curves(tables: Mapping[str, Sequence[Path]], run: Mapping[str, Any]) -> Curves:
    """`tables` are each method's files, and `run` is any one's manifest."""
    rows, example = partial(_rows, footage="footage" in run), next(iter(tables.values()))[0]
    against = "truth" if any(row["truth"] for _, row in rows(example)) else "frozen_label"
    starts, frames = _domain_starts(rows(example)), sum(bool(r[against]) for _, r in rows(example))
    if "footage" in run:
        first, positions = 0, 1 + max(position for position, _ in rows(example))
    else:
        first, positions = starts[0][0] if starts else 0, run["total_frames"] // run["sensors"]
    # Multiples of 15, so that no point straddles two corruptions.
    points = min(_POINTS, max(15, frames // _LEAST_FRAMES // 15 * 15))
    changes = [*starts, (first + positions, "")] if len(starts) <= _MOST_NAMES else []
    return Curves(
        (first, first + positions),
        (first + (np.arange(points) + 0.5) * positions / points).tolist(),
        {
            method: np.mean(
                [_errors(rows(p), against, first, positions, points) for p in paths], axis=0
            ).tolist()
            for method, paths in tables.items()
        },
        [(name, start, end) for (start, name), (end, _) in pairwise(changes)],
        against == "truth",
    )


def count_disagreements(*tables: Path) -> int:
    """The labelled frames that one of two runs has right, and the other wrong."""
    first, second = (
        {
            (row["sensor"], row["id"])
            for _, row in _rows(path, footage=True)
            if row["truth"] not in ("", row.get("shadow_label", row["label"]))
        }
        for path in tables
    )
    return len(first ^ second)


def plot_errors(curves: Curves, title: str, target: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 5.5), layout="constrained")
    axes = figure.subplots()
    for number, (method, errors) in enumerate(curves.errors.items()):
        axes.plot(
            *(curves.middles, errors, _STYLES[number // 10 % len(_STYLES)]),
            label=method,
            lw=1.3,
            marker="." if np.isnan(errors).any() else "",
        )
    measure = "Error, %" if curves.labelled else "Answers changed, %"
    axes.set(xlabel="Frames of each sensor", ylabel=measure, xlim=curves.span, ylim=(0, None))
    axes.set_title(title, parse_math=False)
    if curves.domains:
        top = axes.secondary_xaxis("top")
        middles = [(start + end) / 2 for _, start, end in curves.domains]
        top.set_xticks(
            middles, [name.split("_")[0] for name, _, _ in curves.domains], parse_math=False
        )
        top.tick_params(length=0, labelsize=8)
        for _, start, _ in curves.domains:
            axes.axvline(start, color="0.88", zorder=0)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(target, dpi=120)


def _rows(path: Path, *, footage: bool) -> Rows:
    """Each with its frame's position among the sensor's. A simulated frame's id ends in that."""
    counts = Counter[str]()
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            yield counts[row["sensor"]] if footage else int(row["id"].rpartition("/")[2]), row
            counts[row["sensor"]] += 1


def _errors(
    rows: Rows, against: str, first: int, positions: int, points: int
) -> NDArray[np.float64]:
    wrong, frames = np.zeros(points), np.zeros(points)
    for position, row in rows:
        if row[against]:
            point = min(points - 1, max(0, position - first) * points // positions)
            wrong[point] += row.get("shadow_label", row["label"]) != row[against]
            frames[point] += 1
    return 100 * wrong / np.where(frames, frames, np.nan)


def _domain_starts(rows: Rows) -> list[tuple[int, str]]:
    """Where the first sensor's domain changes, until there are too many changes to name."""
    starts: list[tuple[int, str]] = []
    sensor = None
    for position, row in rows:
        sensor = sensor or row["sensor"]
        named = row["sensor"] == sensor and row["domain"] not in ("", NO_DOMAIN)
        if named and (not starts or starts[-1][1] != row["domain"]):
            starts.append((position, row["domain"]))
        if len(starts) > _MOST_NAMES:
            break
    return starts
