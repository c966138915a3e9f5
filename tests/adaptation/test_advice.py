import pytest

from harness import TINY
from in_memory import NOISE
from stream_tta import Adapter, ModelSettings, RunSettings, run
from stream_tta.data import open_data


@pytest.mark.parametrize(("scenario", "warnings"), [("continual", 0), ("correlated", 1)])
def test_runs_of_a_class_are_pointed_out_once_and_corruption_is_not(
    scenario, warnings, tmp_path, caplog
):
    small = {"bundle": TINY, "data": "sample", "method": "source", "per_segment": 100}
    small |= {"from_": "120s" if warnings else None}
    run(RunSettings(**small, scenario=scenario, out=tmp_path))
    assert caplog.text.count("--mode live") == warnings


def test_a_camera_that_sees_one_class_is_pointed_out(caplog):
    data, model = (
        open_data("sample"),
        Adapter(ModelSettings(bundle="sample", method="bn", mode="batch")),
    )
    for index in (data.labels.values == 1).nonzero()[0]:
        model.feed(data.read(index))
    assert "--mode live" in caplog.text


@pytest.mark.parametrize(
    ("clock", "phrase"),
    [
        (lambda n: 1_700_000_000_000 + 200 * n, None),
        (lambda n: 40 * n, None),
        (lambda n: 1_700_000_000 + n // 5, "timed in seconds"),
        (lambda n: 1_700_000_000_000_000 + 200_000 * n, "micro- or nanoseconds"),
        (lambda n: -1, "have no time"),
        (lambda n: n // 5, "stands still"),
    ],
)
def test_a_clock_by_which_a_sensor_would_never_learn_is_named(clock, phrase, caplog):
    model = Adapter(ModelSettings(bundle=TINY, mode="batch", batch_size=1000, update_interval=5))
    for number in range(201):
        model.feed(NOISE[0], time=clock(number))
    assert phrase in caplog.text if phrase else not caplog.text
