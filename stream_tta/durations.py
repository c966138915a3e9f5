"""Lengths of time as people write them. We count in milliseconds."""

import datetime
import re

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
LONGEST = 100 * 365 * DAY

_UNITS = {
    "ms|milliseconds?": 1,
    "s|secs?|seconds?": SECOND,
    "m|mins?|minutes?": MINUTE,
    "h|hrs?|hours?": HOUR,
    "d|days?": DAY,
    "w|weeks?": 7 * DAY,
    "y|years?": 365 * DAY,
}
_PART = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)\s*([a-z]+)\s*"


def unit_of(word: str) -> int | None:
    return next((ms for names, ms in _UNITS.items() if re.fullmatch(names, word.lower())), None)


def parse_duration(given: object) -> int:
    """From "14d", "1d 12h", "90 min" or "18:30". Of bare numbers, only 0 is unambiguous."""
    text = str(given).strip().lower()[:100]
    if isinstance(given, datetime.timedelta):
        text = f"{given.total_seconds():f}s"
    if clock := re.fullmatch(r"([0-9]+):([0-5][0-9])(?::([0-5][0-9]))?", text):
        text = "{}h{}m{}s".format(*clock.groups("0"))
    if re.fullmatch(r"0+(\.0*)?", text):
        return 0
    parts = [(float(number), unit_of(unit)) for number, unit in re.findall(_PART, text)]
    if not re.fullmatch(f"(?:{_PART})+", text) or not all(unit for _, unit in parts):
        raise ValueError('give a time with its unit, such as "14d", "1d 12h", "90min" or "30s"')
    if (total := sum(number * (unit or 0) for number, unit in parts)) > LONGEST:
        raise ValueError("give a time of at most 100 years")
    return round(total)


def show_duration(milliseconds: float) -> str:
    """Its two largest units, as in 9d 12h."""
    rest, parts = round(milliseconds), list[str]()
    for name, unit in (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", SECOND), ("ms", 1)):
        count, rest = divmod(rest, unit)
        if count or parts:
            parts.append(f"{count}{name}" if count else "")
    return " ".join(parts[:2]).strip() or "0"


def axis_unit(span: float) -> tuple[str, int]:
    """The name and length of the largest unit that fits twice."""
    units = ("days", DAY), ("hours", HOUR), ("minutes", MINUTE)
    return next((unit for unit in units if span >= 2 * unit[1]), ("seconds", SECOND))
