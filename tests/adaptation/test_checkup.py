"""What a sensor says of itself without labels."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from adapting import CLEAN, TRUTHS, adapter, corrupted, error, feed
from stream_tta import PrepareSettings, UsageError, prepare
from stream_tta.corruptions.effects import apply_effect
from stream_tta.evaluator.estimates import Z, about
from stream_tta.models.manifest import read_manifest
from stream_tta.preparation import validation


def faulty(name, severity):
    return apply_effect(
        name, CLEAN[:100].astype("f"), severity, [0], [[n] for n in range(100)]
    ).astype("u1")


def looking(frames, **settings):
    return feed(
        adapter(**{"method": "source", "mode": "batch", "batch_size": 20} | settings), frames
    )


@pytest.mark.parametrize(
    ("frames", "diagnosis"),
    [
        (lambda: faulty("motion_blur", 3), "blurred"),
        (lambda: faulty("gaussian_noise", 3), "noisy"),
        (lambda: faulty("darkness", 3), "dark"),
        (lambda: faulty("fog", 3), "washed out"),
        (lambda: faulty("droplets", 5), "covered"),
        (lambda: CLEAN[:100] * (np.arange(32) >= 18)[:, None], "covered"),
        (lambda: faulty("pixelate", 3), "changed"),
        (lambda: faulty("jpeg_compression", 3), "changed"),
        (lambda: CLEAN[[0] * 100], "stuck"),
        (lambda: CLEAN[:100] * 0 + 90, "covered"),
    ],
)
def test_a_fault_is_named_shows_as_drift_and_passes(frames, diagnosis):
    answers = looking(np.concatenate([CLEAN[200:300], *[frames()] * 2, CLEAN[100:200]]))
    assert (answers[299].diagnosis, answers[299].unlike_source) == (diagnosis, None)
    assert answers[299].drift > 0.02 or diagnosis == "stuck"
    assert answers[399].diagnosis is None


def test_dust_is_a_cover_once_the_answers_tell_what_is_in_view():
    frames = np.concatenate([CLEAN[100:200], faulty("dust", 4), faulty("dust", 4)[::-1]])
    assert looking(frames, method="bn", batch_size=100)[-1].diagnosis == "covered"


def test_sound_frames_raise_nothing_in_runs_of_one_class_or_as_video():
    in_runs = CLEAN[np.argsort(TRUTHS, kind="stable")]
    wandering = np.stack([np.roll(one, n % 3 - 1, 1) for one in CLEAN[:30] for n in range(10)])
    answers = looking(in_runs)
    assert max(one.drift for one in answers) < 0.02
    assert {one.diagnosis for one in answers + looking(wandering)} == {None}


def test_with_no_source_a_camera_is_held_against_its_first_frames_until_a_reset(tmp_path):
    model = adapter(
        bundle=str(prepare(PrepareSettings(model="sample", out=tmp_path))), method="source"
    )
    blurred = faulty("gaussian_blur", 5)
    answers = feed(model, np.concatenate([CLEAN[100:300], blurred]))
    assert (answers[199].diagnosis, answers[-1].diagnosis) == (None, "blurred")
    model.reset()
    assert feed(model, np.concatenate([blurred, blurred]))[-1].diagnosis is None


@pytest.mark.parametrize("method", ["bn", pytest.param("dplot", marks=pytest.mark.full)])
def test_risks_follow_both_errors_and_a_blank_frame_is_a_guess(method):
    model = adapter(method=method)
    answers = feed(model, corrupted(CLEAN[:1000], "motion_blur", 5))
    for risk, answer in (("risk", "label"), ("frozen_risk", "frozen_label")):
        estimate = 100 * np.mean([getattr(one, risk) for one in answers])
        assert estimate == pytest.approx(error(answers, TRUTHS[:1000], answer), abs=5)
    assert answers[-1].calibrated
    assert feed(model, CLEAN[:1] * 0)[0].risk == 0.9


def test_far_beyond_the_calibration_the_interval_opens():
    sound, far = (looking(frames)[-1] for frames in (CLEAN[:100], CLEAN[:100] // 4 + 150))
    assert (sound.calibrated, far.calibrated) == (True, False)
    assert far.risk_margin > sound.risk_margin + 0.1


def test_under_heavy_blur_the_estimate_is_rough_and_its_interval_holds_the_truth():
    frames = gaussian_filter(CLEAN[:300].astype("f"), (0, 3, 3, 0)).round().astype("u1")
    answers = feed(adapter(method="bn"), frames)[100:]
    low, high = about(np.mean([one.risk for one in answers]), answers[-1].risk_margin / Z)
    assert low < error(answers, TRUTHS[100:300]) / 100 < high
    assert not any(one.calibrated for one in answers)


def test_a_bundle_is_calibrated_later_and_its_sensors_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "QUICK_SEGMENT", 15)
    folder = prepare(PrepareSettings(model="sample", out=tmp_path / "bundle"))
    fingerprint, given = read_manifest(folder).fingerprint, {"add_to": str(folder), "quick": True}
    (before,) = feed(adapter(bundle=str(folder)), CLEAN[:1])
    np.savez(few := tmp_path / "few.npz", images=CLEAN[:10], labels=TRUTHS[:10])
    with pytest.raises(UsageError, match="needs 50 labelled"):
        prepare(PrepareSettings(**given, validation=str(few)))
    # The model is said to be wrong on every other image, which only these labels can show.
    np.savez(few, images=CLEAN[:50], labels=(TRUTHS[:50] + np.arange(50) % 2) % 10)
    prepare(PrepareSettings(**given, validation=str(few)))
    assert read_manifest(folder).fingerprint == fingerprint
    answers = feed(adapter(bundle=str(folder)), CLEAN[:100])
    assert (before.calibrated, answers[0].calibrated, answers[0].confidence) == (
        False,
        True,
        before.confidence,
    )
    assert 0.4 < np.mean([one.risk for one in answers]) < 0.7
    assert not feed(adapter(bundle=str(folder), method="tent"), CLEAN[:1])[0].calibrated
