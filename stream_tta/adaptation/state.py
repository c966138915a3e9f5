"""A sensor's state, and the settings under which it was made."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields
from operator import attrgetter
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict
from torch import Tensor

from stream_tta.settings import as_flag

_SHAPING = ("bundle", "method", "mode", "batch_size", "window", "flip", "seed")
_HELD = ("waiting", "baggage", "notes")
_OUTLIVING = ("waiting", "examiner.past.")


class SensorState(NamedTuple):
    values: Mapping[str, Any]
    tensors: Mapping[str, Tensor]

    def without_model(self) -> "SensorState":
        """The unanswered frames, a pause, the camera's past looks and the caller's notes."""
        values = {name: value for name, value in self.values.items() if name in (PAUSED, *_HELD)}
        tensors = {name: t for name, t in self.tensors.items() if name.startswith(_OUTLIVING)}
        return SensorState(values, tensors)

    def model_alone(self) -> "SensorState":
        """With a pause, but with no frames or notes."""
        values = {name: value for name, value in self.values.items() if name not in _HELD}
        tensors = {name: tensor for name, tensor in self.tensors.items() if name != "waiting"}
        return SensorState(values | {"waiting": []}, tensors)

    def with_model_of(self, other: "SensorState") -> "SensorState":
        own, model = self.without_model(), other.model_alone()
        paused = {PAUSED: bool(own.values.get(PAUSED) or model.values.get(PAUSED))}
        values = {**model.values, **own.values, **paused}
        return SensorState(values, {**model.tensors, **own.tensors})


@dataclass
class SensorStatus:
    """The plain values of a sensor's state. Its parts share one, and a reset keeps it."""

    model_version: int = 0
    paused: bool = False
    health: float | None = None
    rollbacks: int = 0
    last_update: float | None = None
    """In the frames' time."""
    skipped: int | None = None
    """Batches since the last that --adapt-every let through. None while it lets all through."""
    failure: str | None = None
    """Why the sensor is set aside, if it is."""
    failure_told: bool = False

    def save(self) -> dict[str, Any]:
        values = zip(_STORED_NAMES, astuple(self), strict=True)
        return {name: value for name, value in values if self.failure or "failure" not in name}

    def load(self, values: Mapping[str, Any]) -> None:
        for field, stored in zip(fields(self), _STORED_NAMES, strict=True):
            setattr(self, field.name, values.get(stored, field.default))


PAUSED = "frozen"
"""How snapshots and predictions spell a paused sensor."""
SET_ASIDE = "set_aside"
_STORED_NAMES = [field.name.replace("paused", PAUSED) for field in fields(SensorStatus)]


class Tuning(NamedTuple):
    """The settings that can change in a sensor's life. They are stored in this order."""

    frozen: bool
    shadow: bool
    class_prior: bool
    update_interval: float
    learning_rate_scale: float
    adapt_every: int = 1


_tunable = attrgetter(*Tuning._fields)


class StateSettings(BaseModel):
    """The settings that decide, with a sensor's frames, what it answers."""

    model_config = ConfigDict(frozen=True)

    bundle: str
    """Its fingerprint."""
    method: str
    mode: str
    batch_size: int
    frozen: bool
    window: int | None = None
    seed: int | None = None
    """None for a method that draws nothing."""
    flip: bool = True
    shadow: bool = False
    class_prior: bool = True
    update_interval: float = 0
    learning_rate_scale: float = 1
    adapt_every: int = 1
    policy: str | None = None
    """The fingerprint of live mode's. Another opens the same state, but answers anew."""

    @property
    def tuning(self) -> Tuning:
        return Tuning._make(_tunable(self))

    @property
    def answered_together(self) -> int:
        return 1 if self.mode == "live" or self.window else self.batch_size

    @property
    def shaping(self) -> dict[str, Any]:
        """Those that a state cannot go on without."""
        return self.model_dump(include=set(_SHAPING))

    def misfits(self, wanted: "StateSettings") -> list[str]:
        """How state made under these settings is unfit for the wanted ones, in the user's flags."""
        pairs = {name: (getattr(self, name), getattr(wanted, name)) for name in _SHAPING}
        if self.method != wanted.method:
            del pairs["seed"]  # which only some methods have
        return [as_flag(name, *pair) for name, pair in pairs.items() if pair[0] != pair[1]]
