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
    """Milliseconds and values, in order of time. Dates count from the earliest's midnight."""
    try:
        (_, header), *rows = list(read_rows(path, MAX_BYTES, column)) or [(0, [])]
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read {path}: {brief(error)}") from error
    value_at = _place(path, header, column)
    others = [cell for at, cell in enumerate(header) if cell and at != value_at]
    time_at = _place(path, header, time or next(iter(others), "time"))
    points: dict[float, float] = {}
    moments: list[datetime | float] = []
    for line, cells in rows:
        when, what = (cells[at] if at < len(cells) else "" for at in (time_at, value_at))
        try:
            if any(cells[len(header) :]):
                raise ValueError("it has more cells than the header. Write decimals with a point")
            if not when and what.lower() in _GAPS:
                continue
            moments.append(moment := _time(when, unit))
            if _kind(moment) != _kind(moments[0]):
                raise ValueError(f"{when[:50]!r} is another kind of time than those above it")
            if isinstance(moment, int) and ":" in when and moment < _milliseconds(moments[-2:][0]):
                raise ValueError(f"the clock goes back to {when}. Write the date before it")
            if what.lower() in _GAPS:
                continue
            if points.setdefault(_milliseconds(moment), value := _number(what)) != value:
                raise ValueError(
                    f"{when[:50]!r} has another value above. Give each row a time of its own, "
                    "with any date in the same column"
                )
        except ValueError as error:
            raise ValueError(f"{path}, line {line}: {error}") from error
    if not points:
        raise ValueError(f"{path} has no value under {column}")
    times, values = np.array(sorted(points.items())).T
    if isinstance(earliest := min(moments, key=_milliseconds), datetime):
        times -= _milliseconds(earliest.replace(hour=0, minute=0, second=0, microsecond=0))
    return times, values


def _kind(moment: datetime | float) -> str:
    return "length" if not isinstance(moment, datetime) else "zoned" if moment.tzinfo else "local"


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
    if re.match(r"[0-9]{4}[-/][0-9]{2}[-/]", cell):
        return datetime.fromisoformat(re.sub(r" (?=[0-9]:)", " 0", cell.replace("/", "-")))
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
