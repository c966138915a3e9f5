"""Error over time, for several methods."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_POINTS = 135
_LEAST_FRAMES = 200
"""For a point, where the stream has enough."""
_STYLES = ("-", "--", ":", "-.")
_MOST_NAMES = 30


def plot_errors(tables: Mapping[str, Sequence[Path]], run: Mapping[str, Any], target: Path) -> None:
    """`tables` are each method's predictions.csv files, and `run` is any one's manifest."""
    from matplotlib.figure import Figure

    positions = run["total_frames"] // run["sensors"]
    # Multiples of 15, so that no point straddles two corruptions.
    starts = _domain_starts(next(iter(tables.values()))[0])
    first = starts[0][0] if starts else 0
    points = min(_POINTS, max(15, run["total_frames"] // _LEAST_FRAMES // 15 * 15))
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    axes = figure.subplots()
    for number, (method, paths) in enumerate(tables.items()):
        errors = np.mean([_errors(path, first, positions, points) for path in paths], axis=0)
        middles = first + (np.arange(points) + 0.5) * positions / points
        axes.plot(middles, errors, _STYLES[number // 10 % len(_STYLES)], label=method, lw=1.3)
    axes.set(
        xlabel="Frames of each sensor",
        ylabel="Error, %",
        xlim=(first, first + positions),
        ylim=(0, None),
    )
    axes.set_title(f"{run['scenario']}, {run['architecture']}", parse_math=False)
    if 0 < len(starts) <= _MOST_NAMES:
        edges = np.array([*(position for position, _ in starts), first + positions])
        top = axes.secondary_xaxis("top")
        top.set_xticks((edges[:-1] + edges[1:]) / 2, [name.split("_")[0] for _, name in starts])
        top.tick_params(length=0, labelsize=8)
        for edge in edges:
            axes.axvline(edge, color="0.88", zorder=0)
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
