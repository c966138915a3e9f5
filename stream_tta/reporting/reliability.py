"""A simulation's results as tables, adapted beside frozen."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from natsort import natsorted
from rich.table import Table

from stream_tta.durations import show_duration
from stream_tta.evaluator.reliability import events_of
from stream_tta.reporting.cells import figure, table_of

_ROWS = 20


def reliability_tables(results: Mapping[str, Any], most: int | None = _ROWS) -> list[Table]:
    fleet, simulation = results["reliability"], results["manifest"]["simulation"]
    sensors = natsorted(fleet["sensors"], key=lambda row: row["sensor"])
    limit = f"{simulation['error_limit']:g}%"
    frozen = results["frozen_error"] is not None

    def pair(row: Mapping[str, Any], key: str, never: str) -> list[str]:
        ours, theirs = (_time(row[prefix + key], never) for prefix in ("", "frozen_"))
        return [ours, theirs if frozen else "-"]

    def endurance(name: str, row: Mapping[str, Any]) -> list[str]:
        worst = (row[prefix + "worst_window"] for prefix in ("", "frozen_"))
        cells = (f"{w['error']:.1f}% at {show_duration(w['start'])}" if w else "-" for w in worst)
        return [name, *pair(row, "time_to_limit", "never"), *cells]

    def recovery(name: str, one: Mapping[str, Any]) -> list[str]:
        errors = (
            f"{figure(one[f'{key}_before'])} to {figure(one[f'{key}_after'])}"
            for key in ("error", "frozen_error")
        )
        return [name, one["event"], show_duration(one["at"]), *errors, *pair(one, "time", "not")]

    def table(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
        return table_of(headers, rows, title=title, most=most)

    tables = [
        table(
            f"Error in windows of {show_duration(simulation['window'])}",
            ("Sensor", *_both(f"first over {limit}"), *_both("worst window")),
            [endurance("All", fleet), *(endurance(row["sensor"], row) for row in sensors)],
        ),
        table(
            "Before and after each event",
            ("Sensor", "Event", "At", *_both("error %"), *_both(f"within {limit} after")),
            [recovery(row["sensor"], one) for row in sensors for one in row["recoveries"]],
        ),
        table(
            f"Drift above {simulation['drift_limit']:g} as an alarm",
            ("Sensor", "Degradations", "Missed", "Longest delay", "False alarms", "Clean windows"),
            [_alarms(row) for row in sensors if row["false_alarms"] is not None],
        ),
    ]
    return [one for one in tables if one.row_count]


def batch_warnings(manifest: Mapping[str, Any]) -> list[str]:
    if not (events := _events_within_batches(manifest)):
        return []
    (at, event, start), more = events[0], len(events) - 1
    return [
        f"One batch spans the {event} at {show_duration(at)}"
        + (f", and likewise {more:,} later events" if more else "")
        + f". Its frames share their statistics, so those from {_time(start, '')} on can look "
        f"worse for a {event} that is yet to come. Use --mode live, or a smaller --batch-size."
    ]


def _events_within_batches(manifest: Mapping[str, Any]) -> list[tuple[int, str, int]]:
    """In batch mode, each event inside a batch: its time and name, and the batch's start.

    Frames that a sensor drops move its batches, and are not counted here.
    """
    simulation = manifest.get("simulation")
    if not simulation or manifest.get("mode") != "batch" or manifest.get("window"):
        return []
    interval, size = simulation["interval"], manifest["batch_size"]
    first = math.ceil((manifest.get("from", 0) - 0.5) / interval)
    sensors = {sensor for event in simulation["events"] for sensor in event["sensors"]}
    found = []
    for at, event in sorted({one for sensor in sensors for one in events_of(sensor, simulation)}):
        position = math.ceil((at - 0.5) / interval)
        if position > first and (before := (position - first) % size):
            found.append((at, event, round((position - before) * interval)))
    return found


def _both(header: str) -> list[str]:
    return [f"Adapted:\n{header}", f"Frozen:\n{header}"]


def _alarms(row: Mapping[str, Any]) -> Sequence[object]:
    delays = [one["delay"] for one in row["detections"]]
    longest = _time(max((delay for delay in delays if delay is not None), default=None), "-")
    false = row["false_alarms"] if row["clean_windows"] else "-"
    return row["sensor"], len(delays), delays.count(None), longest, false, row["clean_windows"]


def _time(milliseconds: int | None, never: str) -> str:
    return never if milliseconds is None else show_duration(milliseconds) if milliseconds else "0s"
