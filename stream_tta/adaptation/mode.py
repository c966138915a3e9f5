"""What a mode is: the part of a sensor that answers and learns. modes.py composes them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.checkup.measures import FrameMeasures
from stream_tta.adaptation.guard import Guard
from stream_tta.adaptation.runner import Output, Row
from stream_tta.adaptation.shelf import at_hand, bytes_of
from stream_tta.adaptation.standalone import Standalone
from stream_tta.adaptation.state import Tuning
from stream_tta.adaptation.stateful import Stateful


class Plan(NamedTuple):
    frames: list[Frame]
    tuning: Tuning
    row: Row
    measures: FrameMeasures | None
    """Of the last frames. None for a sound camera's frame that is not measured."""
    passed_over: str | None = None
    """Why the frames are not to be learned from, if the fault is theirs."""


class Outcome(NamedTuple):
    probabilities: Array
    model_version: int
    """Of the weights that gave them."""
    passed_over: str | None = None
    frozen_weight: float | None = None
    condition: int | None = None
    level: str | None = None
    news: Mapping[str, str] = {}
    """What has happened to the sensor, by the name of its event: the rest of a sentence."""


class Mode(Stateful, ABC):
    guard: Guard

    @property
    def awaited(self) -> Future[Any] | None:
        """Work in the background that the next frame needs, and that is not done."""
        return None

    @abstractmethod
    def plan(self, frames: list[Frame], tuning: Tuning, *, sound: bool) -> Plan:
        """It calls no network. The camera is `sound` if nothing has been found wrong with it."""

    @abstractmethod
    def finish(self, plan: Plan, output: Output) -> Outcome:
        """Answer, and learn unless the sensor is paused."""

    @abstractmethod
    def standalone(self, condition: int | None) -> Standalone:
        """It may share the sensor's networks, and holds until the next frame."""

    def abandon(self) -> None:
        """Give up any work in the background."""

    def bytes_in_memory(self) -> int:
        return bytes_of(at_hand(self.state_dict()))
