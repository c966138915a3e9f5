"""What `bench` has measured, as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Group

from stream_tta.reporting.cells import table_of, text

_HEADERS = ("DPLOT's step", "ms", "Frames a second", "Peak MB")
_FLEET_HEADERS = ("Level", "Frames/s", "Cameras", "p50 ms", "p99 ms", "MB each", "Snapshot MB")


def costs_report(costs: Sequence[tuple[str, float, float, float, float]]) -> Group:
    headers = ("A live camera", "Passes a frame", "GFLOP a frame", "MB", "Snapshot MB")
    rows = [
        (level, f"{passes:g}", f"{operations / 1e9:,.2f}", *(f"{n / 1e6:,.1f}" for n in sizes))
        for level, passes, operations, *sizes in costs
    ]
    note = "These are reckoned for dplot. 'stream-tta bench --sensors N' measures them here."
    return Group(table_of(headers, rows), text(note))


def fleet_report(measured: Mapping[str, Any]) -> Group:
    rate, asked, alone = (
        measured[k] for k in ("sensor_rate", "sensors", "frozen_frames_per_second")
    )
    rows: list[tuple[str, ...]] = [
        ("The frozen model alone", f"{alone:,.0f}", f"{int(alone / rate):,}", "", "", "", "")
    ]
    lines = [
        f"{asked:,} sensors with {measured['method']}, from JPEGs to predictions, without Kafka. "
        f"The frozen model alone is served in batches of {measured['frozen_batch_size']}.",
        f"Cameras are those that one worker carries at {rate:g} frames a second, with no slack. "
        "Where it cannot keep up with the fleet, there is no latency.",
    ]
    for one in measured["levels"]:
        speed, name = one["frames_per_second"], one["level"]
        waits = ["" if one[key] is None else f"{one[key]:,.1f}" for key in ("p50_ms", "p99_ms")]
        sizes = [f"{one[key] / 1e6:,.1f}" for key in ("memory_bytes", "state_bytes")]
        rows.append((name, f"{speed:,.0f}", f"{int(speed / rate):,}", *waits, *sizes))
        if one["sensors"] < asked:
            lines.append(f"At the level {name}, only {one['sensors']:,} fit in --memory-budget.")
        if name == "learning" and not one["updates"]:
            lines.append("No update fell within the measurement of learning.")
    return Group(table_of(_FLEET_HEADERS, rows), *map(text, lines))


def speed_report(measured: Mapping[str, Any]) -> Group:
    about, sensor = measured["manifest"], measured["sensor"]
    rows = []
    for name, seconds, peak in (
        ("Plain baseline", measured["baseline_seconds"], measured["baseline_peak_bytes"]),
        ("Ours", measured["step_seconds"], measured["peak_bytes"]),
        ("Arithmetic limit", measured["limit_seconds"], None),
    ):
        rate, megabytes = about["batch_size"] / seconds, f"{peak / 1e6:,.0f}" if peak else ""
        rows.append((name, f"{1000 * seconds:,.1f}", f"{rate:,.1f}", megabytes))
    low, high = measured["speedup_range"]
    lines = [
        f"{about['architecture']} in batches of {about['batch_size']}, {about['precision']}, "
        f"on {about['device']} with {about['threads']} threads.",
        f"Ours is {measured['speedup']:.2f} times as fast as the baseline ({low:.2f} to "
        f"{high:.2f}), and at {measured['fraction_of_limit']:.0%} of the limit.",
        f"With {sensor['method']} in {sensor['mode']} mode and --adapt-every "
        f"{sensor['adapt_every']}, a worker answers {measured['frames_per_second']:,.1f} frames a "
        f"second. Sensors at {sensor['sensor_rate']:g} a second: {measured['sensors']:,}, with no "
        f"slack. Each has {measured['state_bytes'] / 1e6:,.1f} MB of state.",
    ]
    if alone := measured.get("frozen_frames_per_second"):
        lines.append(f"The frozen model alone answers {alone:,.1f}.")
    if not measured["updates"]:
        lines.append(
            "No update fell within that measurement. If the method learns, give --data images of "
            "the model's classes, and no --update-interval."
        )
    return Group(table_of(_HEADERS, rows), *map(text, lines))
