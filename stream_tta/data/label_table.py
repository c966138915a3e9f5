"""Labels from a CSV file, as a spreadsheet saves it or a person types it."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from stream_tta.data.folders import RECORDING_SUFFIXES
from stream_tta.data.labels import MAX_CLASSES, ClassNames
from stream_tta.durations import parse_duration
from stream_tta.errors import UsageError, brief, unknown_name
from stream_tta.text_files import read_rows

MAX_BYTES = 256 * 2**20
_LONGEST_DOMAIN = 256
PICTURE, WEIGHT = "picture", "stands_for"
"""Either column marks a table as one that 'review' wrote."""
TIME = "frame_time"

FILE_COLUMNS = ("file", "filename", "file name", "file_name", "image")
_COLUMNS = {
    "id": (*FILE_COLUMNS, "frame"),
    "sensor": ("camera",),
    "truth": ("label", "class"),
    "domain": (),
    "severity": (),
    "start": ("from",),
    "end": ("to",),
    WEIGHT: ("stands for", "stands-for", "standsfor"),
    PICTURE: (),
    TIME: (),
}
"""With the other names that each may have."""


class Moment(NamedTuple):
    milliseconds: int
    dated: bool
    """Whether those are since 1970, and not since the footage's first frame."""


class LabelRow(NamedTuple):
    line: int
    sensor: str
    id: str
    truth: int
    domain: str | None = None
    severity: float | None = None
    period: tuple[Moment | None, Moment | None] | None = None
    """In place of an id: a start and an end, of which one may be open."""
    stands_for: float | None = None
    time: int | None = None
    """Of the frame that 'review' drew, whose id a later one may take."""


def as_text(name: str) -> str:
    """With an apostrophe before what a spreadsheet would run, or turn into a number or a date."""
    plain = re.fullmatch(r"0|[1-9][0-9]{0,10}", name)
    months = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    number = rf"(?i)([-+.,:/%()$0-9e ]|[ap]m|({months})[a-z]*+)++|true|false"
    risky = name != name.strip() or name[:1] in "=+-@'" or re.fullmatch(number, name)
    return f"'{name}" if risky and not plain else name


def read_label_table(
    path: Path, sensor: str | None, classes: Sequence[str] | None, naming: Sequence[str] = ()
) -> list[LabelRow]:
    """The rows that have a truth. `sensor` is for those that name none.

    Beside one of the columns `naming`, an id that is a bare number only counts the table's rows.
    """
    rows = _rows(path)
    _, header = next(rows, (0, []))
    places = _places(path, header, sensor, naming)
    names = ClassNames(classes)
    labels = []
    for line, cells in rows:
        try:
            if any(cells[len(header) :]):
                raise ValueError("it has more cells than the header. Put quotes around the text")
            row = {name: cells[at] if at < len(cells) else "" for name, at in places.items()}
            if not row["truth"]:
                continue
            if WEIGHT in row or PICTURE in row:
                row |= {name: row.get(name, "").removeprefix("'") for name in ("id", "sensor")}
            elif row.get("name") and re.fullmatch("[0-9]*", row["id"]):
                whole = Path(row["name"]).suffix.lower() in RECORDING_SUFFIXES
                row["id"] = row["id" if whole else "name"]
            owner = row.get("sensor") or sensor
            period = None if row.setdefault("id", "") else _period(row.get("start"), row.get("end"))
            if not (owner and (row["id"] or period)):
                raise ValueError(f"it has no {'id' if owner else 'sensor'}. Fill that in")
            if re.fullmatch(r"[0-9][.,][0-9]+E\+[0-9]+", row["id"]):
                raise ValueError(f"a spreadsheet has rounded the id {row['id']}. Format it as text")
            truth, severity = _truth(row["truth"], classes, names), _number(row, "severity")
            weight = _number(row, WEIGHT) if re.fullmatch("[0-9.,]+", row.get(WEIGHT, "")) else None
            if WEIGHT in row and not 1 <= (weight or 0) <= 1e9:
                raise ValueError(f"its {WEIGHT} is not as 'review' wrote it. Restore that")
            if not re.fullmatch("-?[0-9]{0,18}", time := row.get(TIME, "").removeprefix("'")):
                raise ValueError(f"its {TIME} is not as 'review' wrote it. Restore that")
            if len(domain := row.get("domain", "")) > _LONGEST_DOMAIN:
                raise ValueError("the domain is too long")
        except (ValueError, UsageError) as error:
            raise UsageError(f"{path}, line {line}: {str(error).rstrip('.')}.") from error
        facts = domain or None, severity, period, weight, int(time) if time.strip("-") else None
        labels.append(LabelRow(line, owner, row["id"], truth, *facts))
    if not labels:
        raise UsageError(f"{path} has no row with a truth. Fill in that column.")
    return labels


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line."""
    try:
        yield from read_rows(path, MAX_BYTES, "id", "truth", "choice", *_COLUMNS["truth"])
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {brief(error)}. Give a CSV file.") from error


def _places(
    path: Path, header: Sequence[str], sensor: str | None, naming: Sequence[str]
) -> dict[str, int]:
    names = [name.lower() for name in header]
    for column, others in (*_COLUMNS.items(), ("truth", ("choice",))):  # Label Studio's
        if column not in names:
            names = [column if name in others else name for name in names]
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise UsageError(f"{path} has two columns for the {twice[0]}. Keep one.")
    needed = ("end" if "start" in names and "id" not in names else "id", "truth")
    if missing := [name for name in needed if name not in names]:
        raise UsageError(
            f"{path} has no column {missing[0]!r}. A row must name the columns, "
            "as in id,sensor,truth."
        )
    if "sensor" not in names and sensor is None:
        raise UsageError(f"{path} has no column 'sensor'. Add one, or give --sensor.")
    places = {name: names.index(name) for name in _COLUMNS if name in names}
    beside = [names.index(name) for name in naming if name in names]
    return places | ({"name": beside[0]} if beside and "id" in places else {})


def _truth(cell: str, classes: Sequence[str] | None, names: ClassNames) -> int:
    if cell in (classes or ()) and (named := names.find(cell)) is not None:
        return named
    whole, _, fraction = cell.replace(",", ".").partition(".")
    if whole.isdecimal() and fraction in ("", "0", "00"):
        named = names.find(whole)
        if named is None and int(whole) >= (count := len(classes or ()) or MAX_CLASSES):
            raise ValueError(f"there is no class {whole[:20]}. Use 0 to {count - 1}")
        return int(whole) if named is None else named
    if (named := names.find(cell)) is not None:
        return named
    if classes is None:
        raise ValueError(f"{cell[:50]!r} is no class number. To use names, give --bundle")
    if len(classes) > 100:
        raise ValueError(f"{cell[:50]!r} names no class of the bundle, or two. Use its number")
    raise unknown_name("class", cell[:50], classes)


def _period(start: str | None, end: str | None) -> tuple[Moment | None, Moment | None] | None:
    first, last = (_moment(cell) if cell else None for cell in (start, end))
    if first and last and first.dated == last.dated and last <= first:
        raise ValueError("its end is not after its start. The end itself is left out")
    return (first, last) if first or last else None


def _moment(cell: str) -> Moment:
    text = cell[:50].replace(",", ".")
    if re.match(r"[0-9]{4}-", text):
        date = datetime.fromisoformat(text)
        return Moment(round(1000 * date.replace(tzinfo=date.tzinfo or UTC).timestamp()), True)
    if clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)", text):
        text = "{}h{}m{}s".format(*clock.groups())
    if ":" in text:  # 1:30 could be hours or minutes, and 1/2/26 10:00 either month
        raise ValueError(
            f"the time {cell[:50]!r} is ambiguous. Write it like 90, 0:01:30 or 2026-05-01 14:30"
        )
    return Moment(parse_duration(f"{text}s" if re.fullmatch(r"[0-9.]+", text) else text), False)


def _number(row: dict[str, str], column: str) -> float | None:
    if not (cell := row.get(column)):
        return None
    try:
        if math.isfinite(number := float(cell.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise ValueError(f"the {column} {cell[:50]!r} is no number. Give one, or leave it blank")
