"""A diagnosis is of a change in the camera, and not of how it differs from the source."""

import pytest

from adapting import CLEAN, adapter, feed
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.corruptions.effects import apply_effect
from stream_tta.settings import ModelSettings

SETTINGS = {"method": "source", "mode": "batch", "batch_size": 100}


def looks(*faults, of=None):
    """100 frames for each fault, through a camera that may have a look of its own."""
    for number, fault in enumerate(faults):
        frames = CLEAN[100 * (number % 10) :][:100].astype("f")
        for name, severity in filter(None, (of, fault)):
            frames = apply_effect(name, frames, severity, [0], [[n] for n in range(100)])
        yield frames.astype("u1")


def said(model, frames):
    return [(last.diagnosis, last.unlike_source) for *_, last in (feed(model, f) for f in frames)]


def diagnoses(*faults, of=None):
    return [diagnosis for diagnosis, _ in said(adapter(**SETTINGS), looks(*faults, of=of))]


SOFT, NIGHT, FOG, NOISE = ("motion_blur", 3), ("darkness", 4), ("fog", 4), ("gaussian_noise", 5)


def test_a_camera_unlike_the_source_has_no_diagnosis_until_it_changes():
    found = said(adapter(**SETTINGS), looks(None, None, None, None, NIGHT, of=SOFT))
    assert found == [(None, "blurred")] * 4 + [("dark", None)]


def test_a_second_night_is_no_news_but_a_second_fog_is():
    assert diagnoses(None, NIGHT, None, NIGHT, NOISE) == [None, "dark", None, None, "noisy"]
    assert diagnoses(None, FOG, None, FOG) == [None, "washed out", None, "washed out"]


def test_a_night_that_does_not_end_stays_a_fault():
    assert diagnoses(None, *[NIGHT] * 5)[1:] == ["dark"] * 5


def test_a_lens_that_fouls_slowly_is_found():
    assert diagnoses(*(("gaussian_blur", n / 6) for n in range(24)))[-1] == "blurred"


def test_a_camera_that_is_dead_or_grainy_from_the_start_has_no_past():
    assert diagnoses(NOISE, SOFT, None, SOFT) == ["noisy", "blurred", None, "blurred"]
    capped = [CLEAN[:100] * 0, *looks(None, of=SOFT)]
    assert said(adapter(**SETTINGS), capped) == [("dark", None), (None, "blurred")]


def test_the_fault_that_a_camera_began_with_is_news_once_it_has_been_cleaned():
    heavy = "gaussian_blur", 5
    assert diagnoses(heavy, None, heavy) == [None, None, "blurred"]


def test_a_reset_takes_the_present_look_for_the_cameras_own():
    model = adapter(**SETTINGS)
    assert said(model, looks(None, SOFT))[-1] == ("blurred", None)
    model.reset()
    assert said(model, looks(SOFT, SOFT)) == [(None, "blurred")] * 2


@pytest.mark.parametrize(("same_view", "diagnosis"), [(True, "blurred"), (False, None)])
def test_the_past_outlives_a_model_that_sees_the_same_pixels(same_view, diagnosis):
    factory = SensorFactory(ModelSettings(bundle="sample", **SETTINGS))

    def play(sensor, frames):
        answered = [factory.answer(sensor, Frame("", n, n, one)) for n, one in enumerate(frames)]
        return answered[-1][0].answers[-1].diagnosis

    sound, soft = looks(None, SOFT)
    play(old := factory.new("gate"), sound)
    play(warmed := factory.new("gate"), soft)
    state = old.capture().with_model_of(warmed.capture())
    if not same_view:
        state.tensors["examiner.past.view"] += 1
    assert play(factory.new("gate", state), soft) == diagnosis
