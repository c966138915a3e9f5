"""The built-in scenarios."""

from enum import Enum, auto
from typing import NamedTuple

from stream_tta.corruptions import BENCHMARK
from stream_tta.errors import unknown_name

FRAME_INTERVAL = 100
"""Milliseconds between a sensor's frames."""


class Segment(NamedTuple):
    """A stretch of the stream under one corruption at one severity."""

    domain: str
    severity: float


class Order(Enum):
    """How the frames of the segments follow one another."""

    FIXED = auto()
    """Every segment has the images in one shuffled order."""
    RUNS = auto()
    """Each segment has its own order, in which a class comes in long runs."""
    MIXED = auto()
    """All the segments' frames are shuffled together."""
    LAPS = auto()
    """The segments come round again and again, with the images shuffled anew for each lap."""


class Scenario(NamedTuple):
    segments: list[Segment]
    """Of one lap."""
    order: Order
    resets: bool = False
    """Whether the model starts afresh before each segment."""


SCENARIOS = {
    "continual": ((5,), Order.FIXED),
    "gradual": ((1, 2, 3, 4, 5, 4, 3, 2, 1), Order.FIXED),
    "correlated": ((5,), Order.RUNS),
    "mixed": ((5,), Order.MIXED),
    "recurring": ((5,), Order.LAPS),
    "reset-each-shift": ((5,), Order.FIXED),
}


def find_scenario(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise unknown_name("scenario", name, [*SCENARIOS, "FILE.toml"])
    severities, order = SCENARIOS[name]
    segments = [Segment(domain, severity) for domain in BENCHMARK for severity in severities]
    return Scenario(segments, order, resets=name == "reset-each-shift")
