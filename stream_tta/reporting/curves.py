"""Several methods' error over time, from their predictions.csv files, and as a picture."""

import csv
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_POINTS = 135
_LEAST_FRAMES = 200
"""For a point, where the stream has enough."""
_MOST_NAMES = 30
_STYLES = ("-", "--", ":", "-.")


class Curves(NamedTuple):
    """Over the frames of each sensor."""

    span: tuple[int, int]
    middles: list[float]
    errors: dict[str, list[float]]
    domains: list[tuple[str, int, int]]
    """With their starts and ends. Empty if there are too many to name."""


def read_curves(tables: Mapping[str, Sequence[Path]], run: Mapping[str, Any]) -> Curves:
    """`tables` are each method's files, and `run` is any one's manifest."""
    positions = run["total_frames"] // run["sensors"]
    starts = _domain_starts(next(iter(tables.values()))[0])
    first = starts[0][0] if starts else 0
    # Multiples of 15, so that no point straddles two corruptions.
    points = min(_POINTS, max(15, run["total_frames"] // _LEAST_FRAMES // 15 * 15))
    changes = [*starts, (first + positions, "")] if len(starts) <= _MOST_NAMES else []
    return Curves(
        (first, first + positions),
        (first + (np.arange(points) + 0.5) * positions / points).tolist(),
        {
            method: np.mean([_errors(p, first, positions, points) for p in paths], axis=0).tolist()
            for method, paths in tables.items()
        },
        [(name, start, end) for (start, name), (end, _) in pairwise(changes)],
    )


def plot_errors(curves: Curves, title: str, target: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 5.5), layout="constrained")
    axes = figure.subplots()
    for number, (method, errors) in enumerate(curves.errors.items()):
        axes.plot(
            curves.middles, errors, _STYLES[number // 10 % len(_STYLES)], label=method, lw=1.3
        )
    axes.set(xlabel="Frames of each sensor", ylabel="Error, %", xlim=curves.span, ylim=(0, None))
    axes.set_title(title, parse_math=False)
    if curves.domains:
        top = axes.secondary_xaxis("top")
        middles = [(start + end) / 2 for _, start, end in curves.domains]
        top.set_xticks(middles, [name.split("_")[0] for name, _, _ in curves.domains])
        top.tick_params(length=0, labelsize=8)
        for _, start, _ in curves.domains:
            axes.axvline(start, color="0.88", zorder=0)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(target, dpi=120)


def _position(row: Mapping[str, str]) -> int:
    return int(row["id"].rpartition("/")[2])


def _errors(path: Path, first: int, positions: int, points: int) -> NDArray[np.float64]:
    wrong, frames = np.zeros(points), np.zeros(points)
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            point = max(0, _position(row) - first) * points // positions
            wrong[point] += row.get("shadow_label", row["label"]) != row["truth"]
            frames[point] += 1
    return 100 * wrong / np.where(frames, frames, np.nan)


def _domain_starts(path: Path) -> list[tuple[int, str]]:
    """Where the first sensor's corruption changes, until there are too many changes to name."""
    starts: list[tuple[int, str]] = []
    with path.open(newline="", encoding="utf-8") as file:
        sensor = None
        for row in csv.DictReader(file):
            sensor = sensor or row["sensor"]
            if row["sensor"] == sensor and (not starts or starts[-1][1] != row["domain"]):
                starts.append((_position(row), row["domain"]))
            if len(starts) > _MOST_NAMES:
                break
    return starts
