"""A scenario file, read and checked."""

import logging
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from stream_tta.corruptions.effects import EFFECTS, STAGES
from stream_tta.durations import DAY, HOUR, MINUTE, SECOND, parse_duration, show_duration
from stream_tta.errors import UsageError, brief, reworded, unknown_name
from stream_tta.scenarios.simulation.curves import AnyCurve, Csv
from stream_tta.scenarios.simulation.table import Span, Table, Time, choose
from stream_tta.settings import MAX_SENSORS, MAX_WINDOWS
from stream_tta.text_files import read_text

log = logging.getLogger(__name__)

MAX_BYTES = 2**20
MAX_ENTRIES = 200
"""Effects, and likewise events."""
MAX_REPEATS = 1000
MAX_SIDE = 2048

_CLEARED = {
    "wipe": STAGES["lens surface"],
    "swap": (*STAGES["lens surface"], *STAGES["optics"], *STAGES["sensor"]),
}
_WINDOWS = [
    *(unit * count for unit in (SECOND, MINUTE) for count in (1, 5, 15, 30)),
    *(HOUR * count for count in (1, 3, 6, 12)),
    *(DAY * count for count in (1, 2, 7, 14, 30, 91, 365)),
]

_Listed = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
_Effect = Annotated[str, BeforeValidator(lambda given: choose("effect", given, EFFECTS))]
_Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class _Aimed(Table):
    sensors: Annotated[list[str | int], _Listed, Field(min_length=1)] | None = None
    """Names, or numbers from 0. By default, all."""

    @field_validator("sensors", mode="before")
    @classmethod
    def _no_count(cls, given: object) -> object:
        if isinstance(given, int):
            raise ValueError(f"give a list of names, or of numbers from 0, as in [{given}]")
        return given

    def reaches(self, name: str, number: int) -> bool:
        return self.sensors is None or name in self.sensors or number in self.sensors


class Effect(_Aimed):
    effect: _Effect
    severity: AnyCurve
    vary: float = Field(default=0, ge=0, le=1)
    """Each sensor's severity is higher or lower by up to this share."""
    fade_in: tuple[Time, Time] | None = None
    fade_out: tuple[Time, Time] | None = None

    @property
    def onset(self) -> float:
        return max(self.severity.onset, self.fade_in[0] if self.fade_in else 0)

    @field_validator("fade_in", "fade_out", mode="before")
    @classmethod
    def _pair(cls, fade: object) -> object:
        if not (isinstance(fade, list) and len(fade) == 2):
            raise ValueError('give its start and its end, as in ["1d", "2d"]')
        return fade

    @field_validator("fade_in", "fade_out")
    @classmethod
    def _forwards(cls, fade: tuple[int, int]) -> tuple[int, int]:
        if fade[1] < fade[0]:
            raise ValueError("its end comes before its start")
        return fade


class Event(_Aimed):
    event: Annotated[str, BeforeValidator(lambda given: choose("event", given, _CLEARED))]
    at: Time
    every: Span | None = None
    resets: Annotated[list[_Effect], _Listed] | None = None

    def clears(self, effect: str) -> bool:
        return effect in (_CLEARED[self.event] if self.resets is None else self.resets)


class Plan(Table):
    version: Literal[1] = 1
    duration: Span
    interval: float = Field(alias="frame_rate", ge=1)
    """Milliseconds between a sensor's frames."""
    sensors: list[str] = Field(default=["sensor-0"], min_length=1, max_length=MAX_SENSORS)
    size: tuple[_Side, _Side] | None = None
    """Width and height."""
    grey: bool = False
    order: Annotated[str, BeforeValidator(lambda v: choose("order", v, ("shuffled", "runs")))] = (
        "shuffled"
    )
    run_length: int = Field(default=50, ge=1, le=10**9)
    window: Span | None = None
    error_limit: float = Field(default=25, ge=0, le=100)
    drift_limit: float = Field(default=0.02, gt=0)
    effects: Annotated[list[Effect], _Listed] = Field(default=[], max_length=MAX_ENTRIES)
    events: Annotated[list[Event], _Listed] = Field(default=[], max_length=MAX_ENTRIES)

    @field_validator("interval", mode="before")
    @classmethod
    def _from_rate(cls, given: object) -> float:
        rate = re.fullmatch(
            r"([0-9]*\.?[0-9]+) *(?:fps|hz|(?:/|per) *(.*[a-z]))?", str(given).lower().strip()
        )
        if rate is None or not float(rate[1]):
            raise ValueError('give frames a second, or a rate such as "15/h" or "1/4min"')
        per = rate[2] or "s"
        if (
            interval := parse_duration(per if per[0].isdigit() else f"1{per}") / float(rate[1])
        ) < 1:
            raise ValueError("give at most 1,000 frames a second")
        return interval

    @field_validator("sensors", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        if type(given) is int and 1 <= given <= MAX_SENSORS:
            return [f"sensor-{number}" for number in range(given)]
        if not isinstance(given, list):
            raise ValueError(f"give a number from 1 to {MAX_SENSORS}, or a list of names")
        for name in given[:MAX_SENSORS]:
            if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= 50):
                raise ValueError(
                    f"{str(name)[:60]!r} is no name. Use 1 to 50 printable characters, in quotes"
                )
            if given.count(name) > 1:
                raise ValueError(f"{name!r} is there twice")
        return given

    @field_validator("size", mode="before")
    @classmethod
    def _square(cls, given: Any) -> Any:
        if isinstance(given, str) and "x" in given.lower():
            return given.lower().split("x")
        return given if isinstance(given, list) else (given, given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, entries in (("effects", self.effects), ("events", self.events)):
            for number, entry in enumerate(entries, start=1):
                for sensor in entry.sensors or ():
                    if isinstance(sensor, int) and str(sensor) in self.sensors:
                        raise ValueError(
                            f"{key}[{number}].sensors: put the name {sensor} in quotes"
                        )
                    if sensor not in self.sensors and sensor not in range(len(self.sensors)):
                        unknown = unknown_name("sensor", str(sensor), self.sensors[:50])
                        raise ValueError(f"{key}[{number}].sensors: {unknown}")
        for number, effect in enumerate(self.effects, start=1):
            if isinstance(curve := effect.severity, Csv) and curve.first_time >= self.duration:
                raise ValueError(
                    f"effects[{number}].severity: {curve.file} begins after the scenario's end, at "
                    f"{show_duration(curve.first_time)}. Count its times from 0, or give dates"
                )
            if effect.onset >= self.duration:
                log.warning("The scenario ends before its %s begins.", effect.effect)
        for number, event in enumerate(self.events, start=1):
            if event.at >= self.duration:
                when = show_duration(event.at)
                log.warning("The scenario ends before the %s at %s.", event.event, when)
            if event.every and self.duration / event.every > MAX_REPEATS:
                raise ValueError(
                    f"events[{number}].every: it may come {MAX_REPEATS:,} times at most"
                )
        if self.duration / self.window_length > (
            most := min(MAX_WINDOWS, 100_000 // len(self.sensors))
        ):
            least = show_duration(self.duration / most)
            raise ValueError(f"window: each sensor may have {most:,}, so give more than {least}")
        return self

    @property
    def window_length(self) -> int:
        """By default a round length that holds 100 frames, with at most 100 in the scenario."""
        least = max(100 * self.interval, self.duration / 100)
        return self.window or next((length for length in _WINDOWS if length >= least), round(least))


_TOP_KEYS = {field.alias or name for name, field in Plan.model_fields.items()} - {"sensors"}


def read_plan(path: Path, sensors: int | None, cameras: Sequence[str] = ()) -> Plan:
    """`sensors` takes the place of a number in the file.

    So do the names of footage's `cameras`, unless one camera is to stand for several sensors.
    """
    try:
        content = tomllib.loads(read_text(path, MAX_BYTES))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path}: {brief(error)}. Give a TOML file.") from error
    key = next((key for key in content if key.lower() == "sensors"), "sensors")
    if sensors is not None:
        if isinstance(content.get(key), list):
            raise UsageError(f"{path} names its sensors. Leave out --sensors.")
        content[key] = sensors
    if type(count := content.get(key, 1)) is int and (len(cameras) > 1 or len(cameras) == count):
        content[key] = list(cameras)
    try:
        return Plan.model_validate(content, context=path.parent)
    except ValidationError as error:
        first = error.errors()[0]
        # Entries count from 1, as a person counts them.
        steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        place = "".join(steps).lstrip(".")
        cause = reworded(first["msg"])
        cause = "it is missing" if first["type"] == "missing" else cause.rstrip(".")
        if place and (stray := re.match(r"Unknown key '(\w+)'", cause)) and stray[1] in _TOP_KEYS:
            cause = f"{stray[1]} is the whole scenario's. Move it above the first table"
        raise UsageError(": ".join(filter(None, (str(path), place, cause))) + ".") from error
