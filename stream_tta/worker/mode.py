"""What `batch` and `live` have in common: a sensor's model, and when it may learn."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from stream_tta.transport.frames import Picture
from stream_tta.worker.engine import Engine
from stream_tta.worker.recipe import Recipe

GOLDEN: float = (5**0.5 - 1) / 2
"""Its multiples, less their whole parts, fall evenly apart however many there are."""


@dataclass
class Standing:
    """A sensor's state, as far as it is plain values."""

    model_version: int = 0
    frozen: bool = False
    health: float | None = None
    rollbacks: int = 0
    last_update: float | None = None
    """In the records' time."""
    skipped: int | None = None
    """Batches since the last that --adapt-every let through. None while it lets all through."""


class Outcome(NamedTuple):
    probabilities: Tensor
    passed_over: str | None = None
    """Why the frames were not learned from, if the fault is theirs."""
    rolled_back: str | None = None
    """Why the model was, if it was."""


class Mode(ABC):
    def __init__(self, sensor: str, engine: Engine, standing: Standing) -> None:
        self._sensor = sensor
        self._engine = engine
        self._standing = standing
        self._phase = phase_of(sensor)
        self._method = engine.new_method()

    @abstractmethod
    def answer(self, batch: list[Picture], images: Tensor, recipe: Recipe) -> Outcome:
        """Answer, and learn unless the sensor is frozen."""

    def check_answer(self, label: int, frozen_label: int) -> str | None:
        """Hear the frozen model's answer too. Returns why that led to a rollback, if it did."""
        return None

    def _unanswerable(self, images: Tensor) -> bool:
        """Whether the source model too has no finite answer, so that the fault is the frames'."""
        return not self._engine.bundle.model(images).isfinite().all()

    def roll_back(self) -> None:
        """Return to the last state that was found healthy before this one."""
        self._restore_healthy()
        self._standing.model_version += 1

    @abstractmethod
    def _restore_healthy(self) -> None: ...

    def afresh(self) -> "Mode":
        """What goes on in this one's place after a reset."""
        return type(self)(self._sensor, self._engine, self._standing)

    @abstractmethod
    def state_dict(self) -> dict[str, Tensor]: ...

    @abstractmethod
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None: ...

    def abandon(self) -> None:  # noqa: B027
        """Give up any work in the background."""

    def _claim_update(self, time: int, recipe: Recipe) -> bool:
        """Whether --update-interval allows an update at this time, which is then counted."""
        standing, interval = self._standing, 1000 * recipe.update_interval
        if standing.last_update is None or time < standing.last_update - interval:
            # At the start, and when the sensor's clock has been set back.
            standing.last_update = time - interval * (1 - self._phase)
        if interval and time < standing.last_update + interval:
            return False
        standing.last_update = time
        return True


def phase_of(sensor: str) -> float:
    """Where in a cycle a sensor updates, from 0 to 1. Numbered sensors fall evenly apart."""
    start, number = _split(sensor)
    return (start + (number or 0) * GOLDEN) % 1


def tracking_phase_of(sensor: str) -> float:
    """Likewise for its statistics. That cycle has few places, so a number alone decides."""
    start, number = _split(sensor)
    return start if number is None else number * GOLDEN % 1


def _split(sensor: str) -> tuple[float, int | None]:
    """A fraction from the hash of a name's stem, and the number that the name ends in."""
    stem = re.sub(r"[0-9]{1,9}\Z", "", sensor)
    start = int.from_bytes(hashlib.sha256(stem.encode()).digest()[:4]) / 2**32
    return start, int(sensor[len(stem) :]) if stem != sensor else None
