"""What a scenario says of any sensor at any position."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_tta.footage.recording import Loss
from stream_tta.images import Pixels
from stream_tta.scenarios.catalogue import Segment

Positions = NDArray[np.int64]


class Shot(NamedTuple):
    """One frame, with what only its producer knows about it."""

    sensor: str
    position: int
    """Among the sensor's frames, from 0."""
    time: int
    """In milliseconds."""
    pixels: Pixels | None
    """None if there is no frame."""
    truth: int | None
    segment: Segment | None
    ends_segment: bool
    after_reset: bool = False
    window: int | None = None
    """The length of the evaluator's windows, if they follow time."""
    id: str | None = None
    """By default, the sensor and the position."""
    loss: Loss | None = None
    """Why footage has no frame here."""
    stands_for: float | None = None
    """Of a label that 'review' has drawn."""


def times_of(positions: Positions, interval: float) -> Positions:
    times: Positions = np.rint(positions * interval).astype(np.int64)
    return times


class Script(ABC):
    """A frame depends only on the seed, its sensor and its position. Sensors go by number."""

    sensors: Sequence[str]
    positions: int
    """How many each sensor has."""
    span: int
    """Positions between two flushes."""
    interval: float
    """Milliseconds between two positions."""
    shape: tuple[int, int]
    """The frames' width and height."""

    def times(self, positions: Positions) -> Positions:
        return times_of(positions, self.interval)

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    @abstractmethod
    def shoot(self, sensors: Positions, positions: Positions) -> list[Shot]:
        """One shot for each pair."""

    @abstractmethod
    def severities(self, sensor: int, positions: Positions) -> dict[str, NDArray[np.float64]]:
        """By the effects' names."""

    @abstractmethod
    def stills(self, sensor: int, positions: Positions) -> Pixels:
        """One and the same scene, as the sensor would see it at each of these positions."""

    def dropped(self, sensor: int, positions: Positions) -> NDArray[np.bool_]:
        return np.zeros(len(positions), bool)
