"""Telling a sensor's conditions apart, and remembering each."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from adapting import CLEAN, TRUTHS, adapter, corrupted, error, feed, state
from harness import TINY
from pictures import pictures
from stream_tta.adaptation.live.policy import POLICY
from stream_tta.adaptation.live.recogniser import Recogniser
from stream_tta.adaptation.live.statistics import NORMALISING, under_new_weights, untracked
from stream_tta.adaptation.spectrum import LENGTH, planes_of, spectra_of


def faulty(count, where, name="contrast"):
    return np.where(where[:, None, None, None], corrupted(CLEAN[:count], name), CLEAN[:count])


def sorted_into(frames, **changes):
    recogniser = Recogniser(replace(POLICY, **changes))
    return np.array([recogniser.learn(spectrum)[0] for spectrum in spectra_of(planes_of(frames))])


def test_a_condition_that_returns_is_answered_well_from_its_first_frames():
    noisy = np.arange(480) // 80 % 2 == 1
    answers = feed(adapter(method="bn"), faulty(480, noisy, "impulse_noise"))
    conditions = np.array([p.condition for p in answers])
    assert np.mean((conditions != 0)[160:] == noisy[160:]) > 0.95
    returns = [*range(240, 255), *range(400, 415)]
    early = [answers[n] for n in returns]
    assert error(early, TRUTHS[returns]) < error(early, TRUTHS[returns], "frozen_label") - 15
    weights = np.array([p.frozen_weight for p in answers])
    assert weights[320:400].mean() > 0.8 > 0.2 > weights[400:].mean()


def test_conditions_that_are_interleaved_from_the_start_are_told_apart():
    noisy = np.random.default_rng(0).random(400) < 0.5
    conditions = sorted_into(faulty(400, noisy, "gaussian_noise"))[200:]
    assert not set(conditions[noisy[200:]]) & set(conditions[~noisy[200:]])


def test_frames_of_one_kind_stay_in_the_first_condition():
    assert set(sorted_into(pictures(400, 32))) == {0}


def test_the_objects_of_a_video_do_not_get_a_condition_each():
    frames = np.stack([np.roll(one, n % 3, 1) for one in pictures(12, 32) for n in range(30)])
    assert len(set(sorted_into(frames))) <= 2 < len(set(sorted_into(frames, least_novelty=1)))


def test_a_frame_that_fits_two_conditions_goes_with_the_frames_before_it():
    def mistakes(switch_rate):
        return np.sum(sorted_into(frames, switch_rate=switch_rate)[200:].astype(bool) != hazy[200:])

    hazy = np.arange(600) // 100 % 2 == 1
    frames = faulty(600, hazy, "fog")
    assert mistakes(POLICY.switch_rate) < mistakes(1)


@settings(max_examples=3)
@given(st.integers(0, 2**32))
def test_however_many_conditions_come_the_latest_get_a_place_of_the_same_few(seed):
    rng, recogniser, given_out = np.random.default_rng(seed), Recogniser(POLICY), []
    for centre in rng.normal(0, 6, (POLICY.most_conditions + 4, LENGTH)):
        points = rng.normal(centre, 0.3, (30, LENGTH))
        numbers, openings = zip(*map(recogniser.learn, points), strict=True)
        assert numbers[-1] in [one.condition for one in openings if one] or not given_out
        given_out.append(numbers[-1])
    assert set(given_out) == set(range(POLICY.most_conditions))
    assert np.diff(given_out).all()
    assert all(tensor.isfinite().all() for tensor in recogniser.state_dict().values())


def test_new_weights_move_the_statistics_of_absent_conditions_too():
    absent, before, doubled_and_raised = np.float32([[[3], [1]], [[0], [1]], [[1], [4]]])
    moved = under_new_weights(untracked(absent), before, doubled_and_raised, 0)
    np.testing.assert_allclose(moved[NORMALISING], [[7], [4]], atol=1e-3)


def test_a_sensor_with_several_conditions_goes_on_alike_from_any_frame(tmp_path, eager):
    frames = faulty(150, np.arange(150) // 30 % 2 == 1)
    whole, pieced = (adapter(bundle=TINY, batch_size=24) for _ in range(2))
    expected, answers = feed(whole, frames), []
    for start in range(0, 150, 31):
        answers += feed(pieced, frames[start : start + 31], start)
        pieced.save(tmp_path)
        pieced = adapter(bundle=TINY, batch_size=24)
        pieced.restore(tmp_path)
    assert len({p.condition for p in expected}) > 1 < expected[-1].model_version
    assert (answers, state(pieced, "")) == (expected, state(whole, ""))
