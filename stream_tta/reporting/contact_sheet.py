"""A scenario at a glance: for each sensor, frames over time above its severity curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_tta.durations import axis_unit, show_duration
from stream_tta.evaluator.reliability import events_of
from stream_tta.images import Pixels
from stream_tta.scenarios.script import Positions as Times
from stream_tta.scenarios.stream import Stream

SENSORS = 6
STILLS = 15
CURVE_POINTS = 1500
GOLDEN = 0.618
_WIDTH = 16
"""In inches."""


class Strip(NamedTuple):
    sensor: str
    stills: Pixels
    curves: Mapping[str, NDArray[np.float64]]
    events: Sequence[tuple[int, str]]


def draw_scenario(stream: Stream, title: str, target: Path) -> None:
    script, simulation = stream.script, stream.describe().get("simulation")
    # A simulation's stills are unevenly apart, or all could fall at one time of day.
    steps = np.arange(STILLS)
    within = steps * GOLDEN % 1 if simulation else 0.5
    stills, curves = (
        np.rint(stream.first + shares * (script.positions - 1 - stream.first)).astype(np.int64)
        for shares in ((steps + within) / STILLS, np.linspace(0, 1, CURVE_POINTS))
    )
    strips = [
        Strip(
            name,
            script.stills(number, stills),
            script.severities(number, curves),
            events_of(name, simulation) if simulation else [],
        )
        for number, name in enumerate(script.sensors[:SENSORS])
    ]
    some = f", {SENSORS} of {len(script.sensors)} sensors" if len(script.sensors) > SENSORS else ""
    _draw(title + some, strips, script.times(stills), script.times(curves), target)


def _draw(
    title: str, strips: Sequence[Strip], still_times: Times, curve_times: Times, target: Path
) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    start, end = curve_times[0], max(curve_times[-1], curve_times[0] + 1)
    unit, length = axis_unit(end - start)
    count, height, width, _ = strips[0].stills.shape
    tall = min(3, _WIDTH / count * height / width) + 0.2
    figure = Figure(figsize=(_WIDTH, len(strips) * (tall + 1.25) + 1.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.add_gridspec(2 * len(strips), count, height_ratios=[tall, 1] * len(strips))
    names = list(dict.fromkeys(name for strip in strips for name in strip.curves))
    lines = {}
    for row, strip in enumerate(strips):
        for column, (still, time) in enumerate(zip(strip.stills, still_times, strict=True)):
            cell = figure.add_subplot(grid[2 * row, column])
            cell.imshow(still)
            cell.set_title(show_duration(time), fontsize=8, pad=2)
            cell.set_axis_off()
        axes = figure.add_subplot(grid[2 * row + 1, :])
        for name, curve in strip.curves.items():
            number = names.index(name)
            style = ("-", "--", ":", "-.")[number // 10]
            colour = colormaps["tab10"](number % 10)
            (lines[name],) = axes.plot(curve_times / length, curve, style, color=colour, lw=1.3)
        for at, event in strip.events:
            axes.axvline(at / length, color="black", lw=0.8)
            if len(strip.events) <= 20:
                axes.annotate(f" {event}", (at / length, 5), va="top", fontsize=8)
        axes.set(xlim=(start / length, end / length), ylim=(-0.15, 5.15), yticks=range(6))
        axes.set_ylabel(f"{strip.sensor}\nseverity", fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
    axes.set_xlabel(f"Simulated time, in {unit}")
    if lines:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=8, frameon=False)
    figure.savefig(target, format="png", dpi=100)
