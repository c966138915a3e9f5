"""A sound camera's frames are sampled, and it holds next to nothing."""

import numpy as np
import pytest

from adapting import CLEAN, adapter, corrupted, feed, saved, state
from stream_tta.adaptation.live import mode
from stream_tta.adaptation.live.policy import POLICY
from stream_tta.adaptation.stateful import Stateful, stored

SOUND = CLEAN[:300]


@pytest.fixture
def measured(monkeypatch):
    calls, measure = [], mode.measure_frames
    monkeypatch.setattr(mode, "measure_frames", lambda one: calls.append(1) or measure(one))
    return calls


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Where a sensor is saved after 300 sound frames."""
    feed(model := adapter(), SOUND)
    model.save(folder := tmp_path_factory.mktemp("sound"))
    return folder


def restored(folder):
    (model := adapter()).restore(folder)
    return model


def test_few_of_a_sound_cameras_frames_are_measured_and_it_stores_no_network(sound, measured):
    answers = feed(model := restored(sound), CLEAN[300:500], 300)
    assert 200 // POLICY.sampling_period <= len(measured) < 40
    assert {(p.level, p.state, p.diagnosis) for p in answers} == {("frozen", "adapting", None)}
    tensors = saved(model).tensors
    assert not [name for name in tensors if name.startswith("method") or "pixels" in name]
    assert sum(tensor.nbytes for tensor in tensors.values()) < 300_000


@pytest.mark.parametrize("fault", ["contrast", "defocus_blur", "impulse_noise"])
def test_a_fault_ends_the_sampling_within_a_few_frames(fault, sound, measured):
    answers = feed(restored(sound), corrupted(CLEAN[300:340], fault), 300)
    assert len(measured) >= 35
    assert (answers[20].level, answers[-1].diagnosis is None) == ("tracking", False)


def test_blank_stuck_and_repeated_frames_are_found_among_sampled_ones(sound):
    model = restored(sound)
    (blank,) = feed(model, [np.full_like(CLEAN[0], 90)])
    assert (blank.state, blank.risk) == ("blank", 0.9)
    assert {p.state for p in feed(restored(sound), SOUND[-6:-1])} == {"repeated"}
    assert feed(restored(sound), [CLEAN[300]] * 60)[-1].diagnosis == "stuck"


def test_a_sampled_sensor_goes_on_alike_from_any_frame(sound, tmp_path):
    frames = np.concatenate([CLEAN[300:330], corrupted(CLEAN[330:345], "contrast")])
    wanted, model, answers = feed(whole := restored(sound), frames), restored(sound), []
    for start in range(0, len(frames), 7):
        answers += feed(model, frames[start : start + 7], start)
        model.save(tmp_path)
        model.restore(tmp_path)
    assert (answers, state(model, "")) == (wanted, state(whole, ""))


def test_the_stored_name_is_the_format_and_the_attributes_is_not():
    class Earlier(Stateful):
        count: int = stored("frames")
        absent: float | None = stored("absent")

    class Later(Stateful):
        seen: int = stored("frames")
        absent: float | None = stored("absent")

    earlier, later = Earlier(), Later()
    earlier.count, earlier.absent, earlier.undeclared, later.seen, later.absent = (
        3,
        None,
        1,
        0,
        None,
    )
    later.load_state_dict(earlier.state_dict())
    assert (vars(later), list(later.state_dict())) == ({"seen": 3, "absent": None}, ["frames"])
