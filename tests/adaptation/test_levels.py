"""Going up and down between the levels frozen, tracking and learning."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapting import CLEAN, TRUTHS, adapter, corrupted, error, feed, state
from stream_tta.adaptation.drift import Departure
from stream_tta.adaptation.live.faults import KnownFaults
from stream_tta.adaptation.live.levels import LearningGate, TrackingGate
from stream_tta.adaptation.live.policy import POLICY
from stream_tta.adaptation.live.trainer import Trainer
from stream_tta.adaptation.runner import _AdaptedPass

BRIGHT = corrupted(CLEAN[100:400], "brightness")
JOURNEY = np.concatenate([CLEAN[:100], BRIGHT, CLEAN[400:700]])
SOUND, CHANGED = (Departure(np.zeros(2), distance, 0.01) for distance in (0.01, 1))


def levels(answers):
    return [level for level, _ in groupby(one.level for one in answers)]


@pytest.fixture
def quick(policy):
    """A sensor that gives up its weights soon after its camera has recovered."""
    policy(recovered_frames=50)
    return lambda **given: adapter(method="tent", batch_size=40, **given)


def test_a_sound_camera_gets_the_frozen_answers_and_no_other_pass(monkeypatch):
    monkeypatch.setattr(_AdaptedPass, "start", None)
    answers = feed(model := adapter(), CLEAN[:200])
    assert {(p.level, p.frozen_weight, p.state) for p in answers} == {("frozen", 1, "adapting")}
    assert [p.label for p in answers] == [p.frozen_label for p in answers]
    assert not [name for name in state(model, "") if name.endswith("pixels")]


def test_a_sensor_climbs_as_adapting_helps_and_comes_down_when_its_camera_recovers(quick, tmp_path):
    answers = feed(model := quick(), JOURNEY)
    assert levels(answers)[:4] == ["frozen", "tracking", "learning", "frozen"]
    assert answers[399].model_version > 0
    faulty, truths = answers[150:400], TRUTHS[150:400]
    assert error(faulty, truths) < error(faulty, truths, "frozen_label") - 40
    # An odd frame may be taken for one of the faulty condition, which is remembered.
    assert sum(p.level != "frozen" for p in answers[510:]) <= 2
    assert {p.level for p in answers[510:] if p.condition == answers[0].condition} == {"frozen"}
    own_statistics = f"condition.{answers[-1].condition}.statistics"
    assert state(model, "method", "checkpoint", own_statistics) == {}

    pieced = []
    for start in range(0, len(JOURNEY), 67):
        model = quick()
        if start:
            model.restore(tmp_path)
        pieced += feed(model, JOURNEY[start : start + 67], start)
        model.save(tmp_path)
    assert pieced == answers


def test_a_refused_update_sends_a_sensor_down_until_tracking_has_proved_itself_anew(
    quick, monkeypatch
):
    update, healths = Trainer.update, iter([1, 0, 1, 1, 1, 1])
    monkeypatch.setattr(Trainer, "update", lambda *a: update(*a)._replace(health=next(healths)))
    answers = feed(quick(), BRIGHT)
    assert levels(answers) == ["frozen", "tracking", "learning", "tracking", "learning"]
    assert answers[-1].rollbacks == 1


def test_a_model_that_merely_disagrees_gets_no_share_and_never_learns(quick, monkeypatch):
    start = _AdaptedPass.start
    monkeypatch.setattr(_AdaptedPass, "start", lambda *given: 0.2 * start(*given).roll(1))
    answers = feed(quick(), corrupted(CLEAN[:150], "defocus_blur"))
    assert levels(answers) == ["frozen", "tracking", "frozen"]
    assert error(answers, TRUTHS[:150]) <= error(answers, TRUTHS[:150], "frozen_label")


@pytest.mark.parametrize("sound_frames", [0, 100])
def test_a_still_camera_that_is_cleaned_gets_the_frozen_answers_again(sound_frames, tmp_path):
    """Whether or not it has a condition for sound frames."""
    faulty = corrupted(CLEAN[100:300], "contrast")
    feed(model := adapter(method="bn"), np.concatenate([CLEAN[:sound_frames], faulty]))
    model.save(tmp_path)
    for scene in CLEAN[600:604]:
        model.restore(tmp_path)
        answers = feed(model, [scene] * 30)[1:]
        assert {(p.state, p.frozen_weight) for p in answers} == {("repeated", 1)}
        assert not sound_frames or {p.level for p in answers} == {"frozen"}


def test_a_paused_sensor_keeps_its_gain_and_does_little_harm_once_cleaned():
    feed(model := adapter(method="bn"), BRIGHT[:150])
    model.freeze()
    faulty, clean = feed(model, BRIGHT[150:250]), feed(model, CLEAN[:100])
    assert error(faulty, TRUTHS[250:350]) < error(faulty, TRUTHS[250:350], "frozen_label") - 40
    assert error(clean, TRUTHS[:100]) < error(clean, TRUTHS[:100], "frozen_label") + 5


def test_without_the_frozen_models_answers_a_sensor_is_protected_alike(quick):
    both, alone = (feed(quick(frozen=flag), JOURNEY[70:220]) for flag in (True, False))
    assert {p.frozen_label for p in alone} == {None}
    assert [(p.scores, p.level) for p in alone] == [(p.scores, p.level) for p in both]


def test_a_rare_item_among_many_alike_is_overturned_only_on_request():
    places = np.flatnonzero(TRUTHS == 2)[:150]
    places[30::10] = np.flatnonzero(TRUTHS == 6)[:12]
    plain, leaning = (feed(adapter(**on), CLEAN[places]) for on in ({}, {"class_prior": True}))
    missed = error(plain[30::10], [6] * 12)
    assert missed <= error(plain[30::10], [6] * 12, "frozen_label")
    assert missed < error(leaning[30::10], [6] * 12)


def reviewed(gate, frames, departure, gain):
    """Whether it was open after each frame."""
    opens = []
    for _ in range(frames):
        if gate.open:
            gate.gain.add(gain)
        gate.review(departure)
        opens.append(gate.open)
    return [(is_open, len(list(run))) for is_open, run in groupby(opens)]


def test_tracking_that_fails_is_tried_again_after_a_rest_and_a_change_at_once():
    gate, trial = TrackingGate(POLICY), (True, POLICY.trial_frames)
    assert reviewed(gate, 500, SOUND, 0) == [(False, 500)]
    assert reviewed(gate, 330, CHANGED, -0.2)[:3] == [trial, (False, POLICY.rest_frames), trial]


@given(st.lists(st.floats(-1, 1), max_size=50))
def test_the_frozen_model_always_keeps_a_share_and_a_trifle_earns_none(gains):
    (gate := TrackingGate(POLICY)).review(CHANGED)
    for _ in range(1000):
        gate.gain.add(0.0005)
    assert gate.share == pytest.approx(POLICY.neutral_share, abs=0.01)
    for gain in gains * 20:
        gate.gain.add(gain)
        assert 0 <= gate.share <= POLICY.most_share < 1


def test_learning_ends_when_the_evidence_turns_against_it_and_not_when_it_is_merely_even():
    def goes_down(gain):
        gate = LearningGate(POLICY, 200)
        while not gate.open:
            gate.review(0.1)
        return any(gate.review(gain) for _ in range(1000))

    assert (goes_down(0), goes_down(-0.05)) == (False, True)


def test_what_prepare_found_counts_for_like_faults_and_as_far_as_they_go():
    faults = KnownFaults(np.array([[2.0, 0], [0, 2.0]]), np.array([0.4, -0.4]))
    gaps = [[4, 0], [1, 0], [0, 2], [-2, 0], [0, 0]]
    assert [faults.bias_at(np.array(gap)) for gap in gaps] == pytest.approx([0.4, 0.1, -0.4, 0, 0])


@pytest.mark.parametrize("credit", ["fault_credit", "doubt_credit"])
def test_each_credit_adds_to_the_share_where_the_frozen_model_fails(credit, policy):
    def kept():
        return np.mean([p.frozen_weight for p in feed(adapter(method="bn"), BRIGHT[:40])])

    with_it = kept()
    policy(**{credit: 0})
    assert with_it < kept()
