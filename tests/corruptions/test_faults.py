import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pictures import distance, pictures, seeds
from stream_tta.corruptions import EVERY
from stream_tta.corruptions.effects import EFFECTS, FAULTS, apply_effect

every_fault = pytest.mark.parametrize("name", FAULTS)

IMAGES = pictures(3, 32).astype(np.float32)


def faulty(name, severity, images=IMAGES, sensor=0, frames=0):
    return apply_effect(name, images, severity, [sensor], seeds(len(images), frames))


def test_every_effect_has_one_place_in_the_order():
    assert sorted(EFFECTS) == sorted([*EVERY, *FAULTS, "dropped_frames", "stuck_frames"])


@every_fault
def test_it_stays_in_place_grows_and_differs_between_sensors(name):
    assert np.array_equal(faulty(name, 3), faulty(name, 3, frames=1))
    changes = [distance(faulty(name, severity), IMAGES) for severity in range(6)]
    assert changes[0] == 0
    assert all(np.diff(changes) > 0)
    early, late = (np.abs(faulty(name, s) - IMAGES).ravel() for s in (2, 2.5))
    assert np.corrcoef(early, late)[0, 1] > 0.7
    assert (distance(faulty(name, 3), faulty(name, 3, sensor=1)) > 0) == (name != "darkness")


@every_fault
@given(severity=st.floats(0, 4.999), sensor=st.integers(0, 2**64 - 1))
def test_it_has_no_jump(name, severity, sensor):
    # Pixels of one level are rounded together, so that is averaged out where both sides round.
    dithered = IMAGES + np.random.default_rng(0).random(IMAGES.shape, np.float32)
    for low, images in ((0, IMAGES), (severity + 1e-6, dithered)):
        before, after = (faulty(name, s, images, sensor) for s in (low, low + 0.001))
        assert distance(before, after) < 0.1


@every_fault
@pytest.mark.filterwarnings("error")
@settings(max_examples=10)
@given(shape=st.tuples(st.integers(1, 90), st.integers(1, 90), st.sampled_from([1, 3])))
def test_it_takes_any_shape_and_batch(name, shape):
    images = np.random.default_rng(0).integers(0, 256, (3, *shape)).astype(np.float32)
    result = faulty(name, 4, images)
    assert result.shape == images.shape
    assert np.array_equal(result[2:], faulty(name, 4, images[2:]))
