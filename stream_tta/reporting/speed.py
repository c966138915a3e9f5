"""What `bench` has measured, as a table."""

from collections.abc import Mapping
from typing import Any

from rich.console import Group

from stream_tta.reporting.cells import table_of, text

_HEADERS = ("DPLOT's step", "ms", "Frames a second", "Peak MB")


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
        lines.append(f"The frozen model alone, in ONNX Runtime on the CPU, answers {alone:,.1f}.")
    if not measured["updates"]:
        lines.append(
            "No update fell within that measurement. If the method learns, give --data images of "
            "the model's classes, and no --update-interval."
        )
    return Group(table_of(_HEADERS, rows), *map(text, lines))
