"""Chooses how many rows a GPU's passes have, so that no answer depends on who shares them.

For most networks and sizes, a row's bits depend neither on its place nor on its neighbours. That
is no law: it has failed for ConvNeXt-T at 16 and at 64 rows, and held at 32.
"""

import logging

import numpy as np

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.drift import Baseline
from stream_tta.adaptation.runner import AdaptedRow, Output, Row, Runner
from stream_tta.errors import brief
from stream_tta.models.engines import TORCH, Engines, noise
from stream_tta.models.norms import read_statistics
from stream_tta.models.twin import SOURCE

log = logging.getLogger(__name__)

_TOLERANCE = 0.05
"""Of an output's length, between a row among others and the same alone in plain PyTorch."""


def largest_sound_runner(
    baseline: Baseline, engines: Engines, most: int, views: int, *, learns: bool
) -> Runner:
    """Of `most` rows or, failing that, of a half, a quarter and so on."""
    size, faults = most, list[str]()
    while True:
        runner = Runner(baseline, engines, size, views, learns=learns)
        if size == 1:
            break
        plain = Runner(baseline, engines._replace(name=TORCH), views=views)
        if not (fault := _fault_of(runner, plain, _trial_rows(engines, size, views))):
            break
        size, faults = size // 2, [*faults, fault]
    if faults:
        log.warning("A step has %d frames and not %d, since %s.", size, most, faults[0])
    return runner


def _trial_rows(engines: Engines, size: int, views: int) -> list[Row]:
    """Each has pixels and statistics of its own."""
    statistics = read_statistics(engines.model.network).numpy(force=True)
    rows = []
    for number, pixels in enumerate(noise(engines.model, size).numpy(force=True)):
        own = pixels // (1 + number % 3)
        adapted = AdaptedRow(own, statistics * (1 + number / size / 4), SOURCE)
        rows.append(Row([own], adapted if views else None))
    return rows


def _fault_of(runner: Runner, plain: Runner, rows: list[Row]) -> str | None:
    together = runner.run(rows)
    if error := next((one.error for one in together if one.error), None):
        return f"this model cannot take statistics for each row ({brief(error)})"
    for shift in {1, len(rows) // 2, len(rows) - 1}:
        for count in (len(rows), 1):
            order = np.roll(np.arange(len(rows)), shift)[:count]
            for place, moved in zip(order, runner.run([rows[n] for n in order]), strict=True):
                if not all(map(np.array_equal, _numbers(moved), _numbers(together[place]))):
                    return "a frame's answer would depend on the others"
    (alone,) = plain.run(rows[-1:])
    for found, wanted in zip(_numbers(together[-1]), _numbers(alone), strict=True):
        if not np.linalg.norm(found - wanted) <= _TOLERANCE * np.linalg.norm(wanted):
            return "this model answers otherwise in a batch"
    return None


def _numbers(output: Output) -> list[Array]:
    return [part for part in (*(output.frozen or ()), output.views) if part is not None]
