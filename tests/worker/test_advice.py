import pytest

import stream_tta.worker.advice
from stream_tta.worker.advice import Advice


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(stream_tta.worker.advice, "time", clock := Clock())
    return clock


def test_only_a_frame_that_keeps_waiting_is_starved(clock, caplog):
    advice = Advice()
    for clock.now in range(0, 60, 4):
        advice.watch_waiting({0: clock.now // 8})
    assert not caplog.text
    for clock.now in range(60, 120, 4):
        advice.watch_waiting({0: 99})
    assert caplog.text.count("--mode live") == 1


@pytest.mark.parametrize(
    ("lags", "warnings"),
    [
        (range(0, 2000, 100), 1),
        (range(9000, 0, -500), 0),
        ([100, 200, 300, 250] * 5, 0),
        ([*range(0, 900, 100)] * 2, 2),
    ],
)
def test_only_a_lag_that_keeps_growing_is_reported(lags, warnings, clock, caplog):
    advice = Advice()
    for lag in lags:
        clock.now += 5
        advice.watch_lag(lambda lag=lag: lag)
    assert caplog.text.count("--update-interval") == caplog.text.count("more workers") == warnings
