"""Which rows of a table of labels belong to which frames."""

import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np

from stream_tta.data.label_table import FILE_COLUMNS, LabelRow, Moment, read_label_table
from stream_tta.errors import UsageError, unknown_name
from stream_tta.footage.recording import Recording, digest_of

log = logging.getLogger(__name__)

_ANY = "\0"
"""The sensor of a row that names none."""
_ELSEWHERE = re.compile(
    r"(?P<url>(https?://[^/]+)?/data/(local-files/?\?d=|upload/[0-9]+/([0-9a-f]{8}-)?)|https?://)"
    r"|([a-zA-Z0-9]+:)?/"
)
"""What Label Studio puts before a file's name, or the start of any URL or absolute path."""


class SensorLabels:
    """One sensor's rows. That of a single frame wins over a range, and else the later one does."""

    def __init__(self, rows: Sequence[LabelRow], names: Sequence[str]) -> None:
        self.sha256 = digest_of([row[1:-1] for row in rows])
        self.unused = {row.line for row in rows}
        self._single: dict[int, LabelRow] = {}
        self._ranges: list[LabelRow] = []
        files, bounds = _files_by_name(names if rows else ()), []
        spans = [_span(row.id) for row in rows]
        by_name = any(_file(files, str(n), names) is not None for span in spans for n in span)
        self._numbers = [*map(_number_in, names)] if by_name else None
        """If any of the table's numbers is a file's name, none counts frames from the first."""
        for row, span in zip(rows, spans, strict=True):
            name = _plain(row.id)
            name = str(span[0]) if len(span) == 1 and name not in files else name
            if row.period:
                self._ranges.append(row)
                bounds.append(_bounds(*row.period))
            elif (number := _file(files, name, names)) is not None:
                self._single[number] = row
            elif len(span) == 2:
                self._ranges.append(row)
                bounds.append([(span[0], span[1] + 1), _ALWAYS, _ALWAYS])
            elif span and not by_name:
                self._single[span[0]] = row
        self._starts, self._ends = np.array(bounds, float).reshape(-1, 3, 2).transpose(2, 0, 1)
        self.timed = any(row.period for row in rows)
        self.usable = bool(self._single or self._ranges)
        """Whether any row could belong to a frame."""

    def find(self, number: int, elapsed: int, time: int) -> LabelRow | None:
        found = []
        if self._ranges:
            place = np.array([self._numbers[number] if self._numbers else number, elapsed, time])
            within = ((self._starts <= place) & (place < self._ends)).all(1)
            found = [self._ranges[index] for index in np.flatnonzero(within)]
        found += [self._single[number]] if number in self._single else []
        self.unused.difference_update(row.line for row in found)
        return found[-1] if found else None


_ALWAYS = (-math.inf, math.inf)


def _bounds(start: Moment | None, end: Moment | None) -> list[tuple[float, float]]:
    """Of a frame's number, its time since the first, and its date."""

    def on(dated: bool) -> tuple[float, float]:
        return (
            start.milliseconds if start and start.dated == dated else -math.inf,
            end.milliseconds if end and end.dated == dated else math.inf,
        )

    return [_ALWAYS, on(dated=False), on(dated=True)]


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def _span(id: str) -> list[int]:
    """Its number, or the two ends of its range, or nothing."""
    found = re.fullmatch(r"(\d{1,15})(?:[.,]0+| *(?:-|\u2013|\.\.) *(\d{1,15}))?", id)
    return [int(end) for end in found.groups() if end] if found else []


def _number_in(name: str) -> int:
    """-1 for a file that is not named by a number."""
    return int(stem) if re.fullmatch(r"\d{1,15}", stem := PurePosixPath(name).stem) else -1


def _file(files: Mapping[str, set[int]], name: str, names: Sequence[str]) -> int | None:
    first, *others = sorted(files.get(name, ())) or [-1]
    if others:
        raise UsageError(
            f"The label's id {name[:50]!r} could be {names[first]!r} or {names[others[0]]!r}. "
            "Give each file's path."
        )
    return None if first < 0 else first


def _files_by_name(names: Iterable[str]) -> dict[str, set[int]]:
    """A file also goes by its name without folders or suffix."""
    whole: dict[str, set[int]] = {}
    short = defaultdict(set)
    for number, name in enumerate(names):
        path = PurePosixPath(_plain(name))
        whole[str(path)] = {number}
        # A spreadsheet drops the zeros of 00042.
        for alias in (path.name, path.stem, path.stem.lstrip("0") or "0"):
            short[alias].add(number)
    return {**short, **whole}


def read_labels(
    path: Path | None, recordings: Mapping[str, Recording], classes: Sequence[str] | None
) -> dict[str, SensorLabels]:
    rows = defaultdict(list)
    for row in _with_sensors(path, recordings, classes) if path else ():
        rows[row.sensor].append(row)
    labels = {name: SensorLabels(rows[name], one.names) for name, one in recordings.items()}
    first = min((row for own in rows.values() for row in own), default=None)
    if first and not any(one.usable for one in labels.values()):
        if first.sensor not in recordings:
            unknown = unknown_name("sensor", first.sensor[:50], list(recordings)[:50])
            raise UsageError(f"{path}, line {first.line}: {unknown}")
        example = next(iter(recordings[first.sensor].names), "0")
        raise UsageError(
            f"No row of {path} names a frame. Line {first.line} has the id {first.id[:50]!r}, and "
            f"the first frame of {first.sensor!r} is {example!r}. Give file names or frame numbers."
        )
    if strangers := sorted(rows.keys() - recordings.keys()):
        log.warning("%s has labels for sensors with no footage, such as %r.", path, strangers[0])
    return labels


def _with_sensors(
    path: Path, recordings: Mapping[str, Recording], classes: Sequence[str] | None
) -> Iterator[LabelRow]:
    """A sensor may go by its video's file name, or be the folder at the start of an id."""
    sensors = list(recordings)
    known = {_plain(name): name for name in sensors} | {name: name for name in sensors}
    files = FILE_COLUMNS if any(one.names for one in recordings.values()) else ()
    rows = read_label_table(path, _ANY, classes, (*files, "frame"))
    paths = [_parts_of(row.id) for row in rows]
    one_folder = len({tuple(parts[:-1]) for parts in paths if parts}) == 1
    for row, parts in zip(rows, paths, strict=True):
        if parts:
            holders = [at for at, part in enumerate(parts[:-1]) if _plain(part) in known]
            # Of several folders that are no sensor's, each may be another camera's.
            first = holders[-1] if holders else -1 if one_folder else -2
            row = row._replace(id="/".join(parts[first:]))
        folder, _, rest = row.id.replace("\\", "/").removeprefix("./").partition("/")
        holder = rest and known.get(_plain(folder))
        given = row.sensor if row.sensor != _ANY else holder or sensors[0]
        if row.sensor == _ANY and not holder and len(sensors) > 1:
            raise UsageError(
                f"{path}, line {row.line}: the footage has several sensors, and it names none. "
                "Fill in a column 'sensor'."
            )
        aliases = (given, _plain(given), _plain(given).rpartition(".")[0])
        sensor = next((known[alias] for alias in aliases if alias in known), given)
        yield row._replace(sensor=sensor, id=rest if holder == sensor else row.id)


def _parts_of(id: str) -> list[str]:
    """Of a path that begins outside the footage."""
    if not (start := _ELSEWHERE.match(path := id.replace("\\", "/"))):
        return []
    rest = path[start.end() :]
    return (unquote(rest.partition("?")[0]) if start["url"] else rest).split("/")
