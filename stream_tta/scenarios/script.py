"""What a scenario says of any sensor at any position."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_tta.images import Pixels
from stream_tta.scenarios.catalogue import Segment

Positions = NDArray[np.int64]


class Shot(NamedTuple):
    """One frame, with what only the simulation knows about it."""

    sensor: str
    position: int
    """Among the sensor's frames, from 0."""
    time: int
    """Simulated, in milliseconds."""
    pixels: Pixels | None
    """None if the sensor drops the frame."""
    truth: int
    segment: Segment
    ends_segment: bool
    after_reset: bool = False
    window: int | None = None
    """The length of the evaluator's windows, if they follow time."""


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
        times: Positions = np.rint(positions * self.interval).astype(np.int64)
        return times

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
