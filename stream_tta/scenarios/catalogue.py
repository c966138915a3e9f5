"""The built-in scenarios."""

from typing import NamedTuple

from stream_tta.corruptions import BENCHMARK
from stream_tta.errors import unknown_name


class Segment(NamedTuple):
    """A stretch of the stream under one corruption at one severity."""

    domain: str
    severity: int


_SEVERITIES = {"continual": (5,), "gradual": (1, 2, 3, 4, 5, 4, 3, 2, 1)}


def find_scenario(name: str) -> list[Segment]:
    if name not in _SEVERITIES:
        raise unknown_name("scenario", name, _SEVERITIES)
    return [Segment(domain, severity) for domain in BENCHMARK for severity in _SEVERITIES[name]]
