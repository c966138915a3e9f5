import time

import pytest

from stream_tta.monitoring.health import HealthCheck
from stream_tta.transport.log import Progress
from stream_tta.transport.offsets import Offsets


@pytest.mark.parametrize(
    ("positions", "end", "blocked", "fault"),
    [
        ([5, 5, 5], 5, None, None),
        ([1, 2, 3], 9, None, None),
        ([5, 5, 5], 9, None, "records are waiting"),
        ([5, 0, 5], 9, None, "records are waiting"),  # it replays, and fails at the same place
        ([5, 5, 5], None, None, "Kafka does not answer"),
        ([5, 5, 5], 5, "It waits", "It waits"),
    ],
)
def test_health_is_progress_or_nothing_to_do(positions, end, blocked, fault, monkeypatch):
    now = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    check = HealthCheck("worker", lambda: Progress({0: positions[now[0] // 10]}, blocked, None), 15)
    for now[0] in (0, 10, 20):
        check.observe(end and Offsets({0: end}, {}))
    assert check.unhealthy() == check.unready() == (fault and f"No progress for 20 s: {fault}")
