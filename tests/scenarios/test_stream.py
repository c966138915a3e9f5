import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_tta import UsageError
from stream_tta.data import open_data
from stream_tta.scenarios.catalogue import find_scenario
from stream_tta.scenarios.schedule import in_runs
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import StreamSettings


def play(start=0, **given):
    stream = Stream(StreamSettings(**{"data": "sample", "per_segment": 3} | given))
    return [
        shot._replace(pixels=shot.pixels.tobytes())
        for group in stream.play(start)
        for shot in group
    ]


def test_the_benchmarks_segments():
    continual, gradual = (find_scenario(name).segments for name in ("continual", "gradual"))
    assert (len(continual), len(gradual)) == (15, 135)
    assert [continual[i] for i in (0, 7, 14)] == [
        ("gaussian_noise", 5),
        ("snow", 5),
        ("jpeg_compression", 5),
    ]
    assert gradual[9:18] == [("shot_noise", s) for s in (1, 2, 3, 4, 5, 4, 3, 2, 1)]


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32 - 1), start=st.integers(0, 134))
def test_a_frame_depends_only_on_seed_sensor_and_position(seed, start):
    three = play(seed=seed, sensors=3)
    assert play(start, seed=seed, sensors=3) == three[start:]
    assert play(seed=seed, sensors=2) == [shot for shot in three if shot.sensor != "sensor-2"]


def test_every_segment_has_the_order_of_pythons_shuffle():
    order = list(range(2000))
    random.Random(3).shuffle(order)
    truths = open_data("sample").labels.values[order[:10]].tolist()
    shots = play(seed=3, per_segment=10)
    assert [shot.truth for shot in shots] == truths * 15
    assert [shot.position for shot in shots if shot.ends_segment] == list(range(9, 150, 10))


def test_sensors_see_the_same_images_in_their_own_order_and_noise():
    shots = play(sensors=2, per_segment=20)[:40]
    first, second = ([shot.truth for shot in shots[n::2]] for n in range(2))
    assert first != second
    assert sorted(first) == sorted(second)
    assert len({shot.pixels for shot in shots}) == 40


@pytest.mark.parametrize(("shape", "size"), [((28, 28), 32), ((64, 48), 32), ((300, 500), 224)])
def test_images_are_corrupted_at_the_nearer_benchmark_size(tmp_path, shape, size):
    np.savez(tmp_path / "d.npz", images=np.zeros((1, *shape), np.uint8), labels=[0])
    stream = Stream(StreamSettings(data=str(tmp_path / "d.npz")))
    assert next(stream.play())[0].pixels.shape == (size, size, 3)


def test_more_images_than_there_are_is_refused():
    with pytest.raises(UsageError, match="only 2000"):
        play(per_segment=2001)


@pytest.mark.parametrize("scenario", ["correlated", "mixed", "recurring"])
def test_every_scenario_has_each_image_once_under_each_corruption_and_can_be_sought(scenario):
    given = {"per_segment": 12, "sensors": 2, "laps": 2}
    shots = play(scenario=scenario, **given)
    assert play(101, scenario=scenario, **given) == shots[101:]
    plain = play(**given) * (2 if scenario == "recurring" else 1)
    assert Counter((s.sensor, s.segment, s.truth) for s in shots) == Counter(
        (s.sensor, s.segment, s.truth) for s in plain
    )
    assert shots[-1].ends_segment


def test_the_orders_of_the_scenarios():
    def repeats(values):
        return np.mean([a == b for a, b in pairwise(values)])

    truths = np.arange(2000) % 10
    runs = in_runs(truths, np.random.default_rng(0))
    assert sorted(runs) == list(range(2000))
    assert 0.95 < repeats(truths[runs]) < 0.993  # sorted by class would be 0.995
    assert repeats([shot.segment for shot in play(scenario="mixed", per_segment=20)]) < 0.15
    laps = [shot.truth for shot in play(scenario="recurring", per_segment=10, laps=2)]
    assert laps[:10] == laps[140:150] != laps[150:160] == laps[290:]
