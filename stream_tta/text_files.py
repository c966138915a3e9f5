"""Text and tables, as people and spreadsheets save them. Faults are OSError or ValueError."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from bs4.dammit import UnicodeDammit

_MOST_ABOVE = 1000
"""Lines in which the header is looked for."""


def read_text(path: Path, most_bytes: int) -> str:
    if path.stat().st_size > most_bytes:
        raise ValueError(f"it is over {most_bytes >> 20} MiB")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise ValueError("it is not text")
    return text


def read_rows(path: Path, most_bytes: int, *columns: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line, from the header that names one of these on.

    Whatever stands above that is a title, or Excel's "sep=" line.
    """
    lines = io.StringIO(read_text(path, most_bytes), newline="").readlines()
    names = "|".join(map(re.escape, columns))
    header = re.compile(rf"""(^|[,;\t])[\s"]*(?:{names})[\s"]*([,;\t]|$)""", re.IGNORECASE)
    tabular = [
        number for number, line in enumerate(lines[:_MOST_ABOVE]) if re.search("[,;\t]", line)
    ]
    start = next((n for n in tabular if header.search(lines[n])), next(iter(tabular), 0))
    first = "".join(lines[start : start + 1])
    beside = "".join(match.groups()) if (match := header.search(first)) else ",;\t"
    delimiter = max(beside, key=first.count)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            # After an apostrophe, as in a spreadsheet, the text stands as it is.
            if any(cells := [cell if cell.startswith("'") else cell.strip() for cell in row]):
                yield start + reader.line_num, cells
    except csv.Error as error:
        raise ValueError(error) from error
