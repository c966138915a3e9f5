"""How an effect's severity runs over time."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainValidator, PrivateAttr, ValidationInfo, model_validator

from stream_tta.durations import DAY, unit_of
from stream_tta.scenarios.simulation.chance import Floats, Whole, brownian, key_of
from stream_tta.scenarios.simulation.measurements import read_measurements
from stream_tta.scenarios.simulation.table import Severity, Span, Table, Time, choose, plain


class Curve(Table):
    curve: str

    def at(self, times: Whole, key: int) -> Floats:
        """`key` tells one sensor's chance from another's."""
        raise NotImplementedError

    def since(self, reset: int, times: Whole, key: int) -> Floats:
        """After an event has cleared the effect, it builds up as it first did, but from 0."""
        return self.at(times - reset, key) - self.at(np.zeros(1, np.int64), key)

    @property
    def onset(self) -> float:
        """Until then it is 0."""
        return 0

    def identity(self) -> object:
        return self.model_dump()


class Constant(Curve):
    value: Severity

    def at(self, times: Whole, key: int) -> Floats:
        return np.full(len(times), self.value)


class Ramp(Curve):
    first: Severity = Field(default=0, alias="from")
    to: Severity
    start: Time = 0
    end: Time

    @model_validator(mode="after")
    def _forwards(self) -> Self:
        if self.end <= self.start:
            raise ValueError("its end must come after its start")
        return self

    def at(self, times: Whole, key: int) -> Floats:
        return np.interp(times, (self.start, self.end), (self.first, self.to))

    @property
    def onset(self) -> float:
        return 0 if self.first else self.start


class Steps(Curve):
    times: list[Time] = Field(min_length=1)
    values: list[Severity]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.times) != len(self.values):
            raise ValueError(f"it has {len(self.times)} times, but {len(self.values)} values")
        if any(later <= earlier for earlier, later in pairwise(self.times)):
            raise ValueError("its times must rise")
        return self

    def at(self, times: Whole, key: int) -> Floats:
        return np.array([0.0, *self.values])[np.searchsorted(self.times, times, side="right")]

    @property
    def onset(self) -> float:
        return next((t for t, value in zip(self.times, self.values, strict=True) if value), 0)


class _Bounded(Curve):
    low: Severity = 0
    high: Severity = 5

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.high <= self.low:
            raise ValueError("its high must be above its low")
        return self


class Daily(_Bounded):
    peak: Time = 0
    width: Span = DAY
    """How long it is above `low`, around the peak."""

    def at(self, times: Whole, key: int) -> Floats:
        away = np.abs((times - self.peak + DAY // 2) % DAY - DAY // 2)
        bump = np.where(2 * away < self.width, np.cos(np.pi * away / self.width) ** 2, 0)
        return self.low + (self.high - self.low) * bump

    def since(self, reset: int, times: Whole, key: int) -> Floats:
        return self.at(times, key)


class Walk(_Bounded):
    first: Severity | None = Field(default=None, alias="from")
    step: float = Field(default=1, gt=0, le=100)
    """The standard deviation of its change over `per`."""
    per: Span = DAY
    shared: bool = False
    """Whether all sensors have the one walk, as they have one weather."""

    @model_validator(mode="after")
    def _starts_within(self) -> Self:
        if self.first is not None and not self.low <= self.first <= self.high:
            raise ValueError("its from must lie between its low and its high")
        return self

    def at(self, times: Whole, key: int) -> Floats:
        above = 0 if self.first is None else self.first - self.low
        free = above + self.step * brownian(key_of(key, "walk"), times / self.per)
        width = self.high - self.low
        folded: Floats = self.high - np.abs(free % (2 * width) - width)
        return folded


class Csv(Curve):
    file: str
    column: str = "severity"
    time: str | None = None
    """The times' column. By default, the first."""
    unit: str | None = None
    """Of times that are bare numbers."""
    scale: tuple[float, float] | None = None
    """The values that stand for severities 0 and 5."""
    _points: tuple[Floats, Floats] = PrivateAttr()

    @model_validator(mode="after")
    def _read(self, given: ValidationInfo) -> Self:
        if (unit := self.unit and unit_of(self.unit)) is None and self.unit:
            raise ValueError("its unit should be ms, s, min, h or d")
        path = Path(str(given.context)) / Path(self.file).expanduser()
        times, values = read_measurements(path, self.time, self.column, unit or None)
        if self.scale is None and not 0 <= values.min() <= values.max() <= 5:
            raise ValueError(
                f"{self.column} in {path} runs from {values.min():g} to {values.max():g}. Give "
                "scale = [A, B], the values that stand for severities 0 and 5"
            )
        none, full = self.scale or (0, 5)
        if none == full:
            raise ValueError("its scale needs two different values")
        self._points = times, (5 * (values - none) / (full - none)).clip(0, 5)
        return self

    def at(self, times: Whole, key: int) -> Floats:
        return np.interp(times, *self._points)

    def since(self, reset: int, times: Whole, key: int) -> Floats:
        """Less the lowest since then, so that measurements may show the event themselves."""
        moments, values = self._points
        later = moments > reset
        lowest = np.minimum.accumulate(np.append(self.at(np.array([reset]), key), values[later]))
        risen: Floats = self.at(times, key) - lowest[moments[later].searchsorted(times, "right")]
        return risen

    @property
    def first_time(self) -> float:
        return float(self._points[0][0])

    def identity(self) -> object:
        return key_of(*(axis.tobytes() for axis in self._points))


_CURVES: dict[str, type[Curve]] = {
    "constant": Constant,
    "ramp": Ramp,
    "steps": Steps,
    "daily": Daily,
    "walk": Walk,
    "csv": Csv,
}


def _read_curve(given: Any, info: ValidationInfo) -> Curve:
    if not isinstance(given, dict):
        with suppress(ValueError):  # by way of text, so that true is not 1
            return Constant.model_validate({"curve": "constant", "value": str(given)})
        raise ValueError('give a number from 0 to 5, or a curve, as in { curve = "ramp", ... }')
    kind = next((value for key, value in given.items() if plain(key) == "curve"), None)
    if kind is None:
        raise ValueError(f"it needs the key curve, with one of: {', '.join(_CURVES)}")
    return _CURVES[choose("curve", kind, _CURVES)].model_validate(given, context=info.context)


AnyCurve = Annotated[Curve, PlainValidator(_read_curve)]
