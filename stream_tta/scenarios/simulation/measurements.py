"""Measured values over time, from a CSV file as a logger or a spreadsheet saves it."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from stream_tta.durations import parse_duration
from stream_tta.errors import brief, unknown_name
from stream_tta.scenarios.simulation.chance import Floats
from stream_tta.text_files import read_rows

MAX_BYTES = 32 * 2**20
_GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "-")


def read_measurements(
    path: Path, time: str | None, column: str, unit: int | None
) -> tuple[Floats, Floats]:
    """Milliseconds and values, in order of time. Dates count from the earliest."""
    try:
        (_, header), *rows = list(read_rows(path, MAX_BYTES, column)) or [(0, [])]
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read {path}: {brief(error)}") from error
    value_at = _place(path, header, column)
    time_at = (
        _place(path, header, time) if time else next((i for i, h in enumerate(header) if h), 0)
    )
    if time_at == value_at:
        raise ValueError(f"{path} has {column} first. Name the column of times with the key time")
    points: dict[float, float] = {}
    dated = set()
    for line, cells in rows:
        when, what = (cells[at] if at < len(cells) else "" for at in (time_at, value_at))
        try:
            if any(cells[len(header) :]):
                raise ValueError("it has more cells than the header. Write decimals with a point")
            if what.lower() in _GAPS:
                continue
            moment, value = _time(when, unit), _number(what)
            dated.add(isinstance(moment, datetime) and (True, moment.tzinfo is None))
            if len(dated) > 1:
                raise ValueError(f"{when[:50]!r} is another kind of time than those above it")
            if points.setdefault(_milliseconds(moment), value) != value:
                raise ValueError(f"{when[:50]!r} has another value above. Keep one")
        except ValueError as error:
            raise ValueError(f"{path}, line {line}: {error}") from error
    if not points:
        raise ValueError(f"{path} has no value under {column}")
    times, values = np.array(sorted(points.items())).T
    return times - (times[0] if any(dated) else 0), values


def _place(path: Path, header: Sequence[str], name: str) -> int:
    names = [cell.lower() for cell in header]
    if (count := names.count(name.strip().lower())) > 1:
        raise ValueError(f"{path} has two columns {name!r}. Keep one")
    if not count:
        raise ValueError(f"{path}: {unknown_name('column', name, header[:30])}")
    return names.index(name.strip().lower())


def _number(cell: str) -> float:
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", cell):
        raise ValueError(f"{cell} can be read in two ways. Write decimals with a point")
    try:
        if math.isfinite(number := float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{cell[:50]!r} is no plain number. Give one, or leave the cell blank")


def _time(cell: str, unit: int | None) -> datetime | float:
    if re.match(r"[0-9]{4}-[0-9]{2}-", cell):
        return datetime.fromisoformat(cell)
    if re.match(r"[0-9]+[-/.][0-9]+[-/.][0-9]+", cell):
        raise ValueError(f"the date {cell[:50]!r} may be misread. Write it as 2026-01-31 18:00")
    if unit and re.fullmatch(r"[0-9.,]+", cell):
        return _number(cell) * unit
    try:
        return parse_duration(cell)
    except ValueError as error:
        raise ValueError(
            f"{cell[:50]!r} is no time. Write it as 36h or as 2026-01-31 18:00, or give the unit "
            'of bare numbers, as in unit = "h"'
        ) from error


def _milliseconds(moment: datetime | float) -> float:
    if isinstance(moment, datetime):
        return 1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return moment
