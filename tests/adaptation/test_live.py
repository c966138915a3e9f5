"""Live mode, on the sample."""

import threading

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from adapting import CLEAN, TRUTHS, adapter, corrupted, error, feed, state
from harness import TINY
from pictures import pictures
from stream_tta import PrepareSettings, prepare
from stream_tta.adaptation.checkup.measures import measure_frames
from stream_tta.adaptation.live.frame_filter import FrameFilter
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.live.policy import POLICY
from stream_tta.adaptation.live.prior import ClassPrior
from stream_tta.methods.class_statistics import expectations, of_sensor
from stream_tta.methods.dplot import Dplot
from stream_tta.sample import SAMPLE_BUNDLE


@pytest.mark.parametrize("method", ["source", "bn", "tent", "dplot"])
def test_each_frame_is_answered_at_once_and_a_restored_model_goes_on_alike(method, tmp_path, eager):
    images, first = (
        corrupted(CLEAN[:56], "snow", 1),
        adapter(bundle=TINY, method=method, batch_size=24),
    )
    assert [len(first.feed(image)) for image in images[:30]] == [1] * 30
    learns, count = method in ("tent", "dplot"), 30
    while learns and not state(first, "flight"):
        count += len(first.feed(images[count]))
    first.save(tmp_path)
    second = adapter(bundle=TINY, method=method, batch_size=24)
    second.restore(tmp_path)
    answers = feed(first, images[count:], count)
    assert feed(second, images[count:], count) == answers
    assert state(first, "") == state(second, "")
    assert (answers[-1].model_version > 0) == learns


def test_an_update_runs_beside_the_answers_and_lands_on_its_frame_however_late(monkeypatch, eager):
    expected = feed(adapter(bundle=TINY, batch_size=24), CLEAN[:70])
    landing = next(n for n, p in enumerate(expected) if p.model_version == 1)
    step, release = Dplot.step, threading.Event()
    monkeypatch.setattr(Dplot, "step", lambda *a: release.wait(60) and step(*a))
    model = adapter(bundle=TINY, batch_size=24)
    early = feed(model, CLEAN[:landing])  # these would hang if they waited for the step
    threading.Timer(0.2, release.set).start()
    assert early + feed(model, CLEAN[landing:70], landing) == expected


def test_tracking_repairs_a_one_class_camera_that_batch_statistics_ruin():
    images, truths = corrupted(CLEAN[TRUTHS == 7], "brightness"), [7] * 200
    tracked = feed(adapter(method="bn"), images)
    by_batch = feed(adapter(method="bn", mode="batch"), images)
    assert error(tracked, truths) < min(error(tracked, truths, "frozen_label") - 30, 40)
    assert error(by_batch, truths) > 60


def test_the_sensors_part_of_the_statistics_is_told_from_the_classes(bundle):
    expected = expectations(bundle.model, bundle.prepared)["layer2.0.bn1"]
    first, second = bundle.prepared["classes.layer2.0.bn1"][:, 3]
    scale, shift = 0.5, 2.0  # what the sensor does to a layer's input
    moments = [scale * first + shift, scale**2 * second + 2 * scale * shift * first + shift**2]
    mean, variance = of_sensor(torch.stack(moments), torch.eye(10)[3], expected.by_class)
    torch.testing.assert_close(mean, scale * expected.mean + shift, atol=1e-3, rtol=0)
    torch.testing.assert_close(variance, scale**2 * expected.variance, atol=0, rtol=1e-2)


def test_with_no_source_data_one_clean_class_is_left_alone_and_fog_is_followed(tmp_path):
    weights = SAMPLE_BUNDLE / "source.safetensors"
    bundle = str(prepare(PrepareSettings(model="cifar-resnet8", weights=weights, out=tmp_path)))
    plain = {"bundle": bundle, "method": "bn"}
    alone = feed(adapter(**plain), CLEAN[TRUTHS == 9])
    assert error(alone, [9] * 200) <= error(alone, [9] * 200, "frozen_label") + 10
    bright = feed(adapter(**plain), corrupted(CLEAN[:200], "brightness"))
    assert error(bright, TRUTHS[:200]) < error(bright, TRUTHS[:200], "frozen_label") - 30


def test_the_prior_acts_on_runs_and_not_on_a_shuffled_stream():
    def leaning(labels):
        prior = ClassPrior(10, POLICY)
        for label in labels:
            prior.learn(0.9 * np.eye(10)[label] + 0.01)
        return prior.weigh(np.full(10, 0.1))[labels[-1]].item()

    assert leaning(TRUTHS[:300]) == pytest.approx(0.1)
    assert leaning(TRUTHS[:300] % 5) == pytest.approx(0.1)  # a poor model's few classes
    assert 0.5 < leaning(np.sort(TRUTHS[:300])) < 41 / 50


@given(st.integers(0, 2**32))
def test_one_frame_is_no_run(seed):
    prior, even = ClassPrior(10, POLICY), np.full(10, 0.1, np.float32)
    prior.learn(np.random.default_rng(seed).dirichlet(even).astype(np.float32))
    assert prior.weigh(even) == pytest.approx(even)


def test_the_prior_overturns_a_mistake_that_recurs_within_a_run():
    prior, answers = ClassPrior(10, POLICY), 0.9 * np.eye(10) + 0.01
    for label in [3, 5, 3, 3] * 50:
        prior.learn(answers[label])
    assert prior.weigh(0.15 * np.eye(10)[3] + 0.85 * np.eye(10)[5]).argmax() == 3


@settings(max_examples=10)
@given(st.sampled_from([2, 10, 1000]), st.integers(0, 2**32))
def test_the_memory_holds_the_latest_frames_of_each_class(classes, seed):
    labels = np.random.default_rng(seed).integers(0, classes, 200)
    memory, quota = Memory(20, classes, (1, 1), POLICY), max(1, 20 // classes)
    for number, label in enumerate(labels):
        memory.add(torch.full([1, 1, 3], number, dtype=torch.uint8), label)
    latest = sorted(n for c in set(labels) for n in np.flatnonzero(labels == c)[-quota:])[-20:]
    assert sorted(memory.batch()[:, 0, 0, 0].tolist()) == latest
    assert memory.balanced


def test_an_update_learns_from_half_a_batch_even_with_more_classes_than_that(monkeypatch, eager):
    step, sizes = Dplot.step, []
    monkeypatch.setattr(Dplot, "step", lambda own, x: sizes.append(len(x)) or step(own, x))
    feed(adapter(batch_size=12), CLEAN[:60])
    assert max(sizes) == 6


def test_a_one_class_cameras_mistakes_are_no_batch_to_learn_from():
    memory = Memory(100, 10, (1, 1), POLICY)
    for label in np.random.default_rng(0).choice(10, 1000, p=[0.55] + [0.05] * 9):
        memory.add(torch.zeros(1, 1, 3, dtype=torch.uint8), label)
    assert len(memory.batch()) == 100
    assert not memory.balanced


def test_a_few_frames_are_no_batch_to_learn_from_however_even():
    memory, verdicts = Memory(100, 10, (1, 1), POLICY), []
    for number in range(100):
        memory.add(torch.zeros(1, 1, 3, dtype=torch.uint8), number % 10)
        verdicts.append(memory.balanced)
    assert verdicts == [False] * 49 + [True] * 51


def test_blank_stuck_and_repeated_frames_are_answered_and_change_nothing(eager):
    model, rng = adapter(batch_size=24), np.random.default_rng(0)
    feed(model, CLEAN[:10])
    learned = ("method", "live", "condition", "statistics", "learning", "answer_prior", "counts")
    before = state(model, *learned)
    faults = {
        "blank": [np.zeros_like(CLEAN[0]), np.full_like(CLEAN[0], 255)]
        + [rng.integers(0, 12, CLEAN[0].shape, np.uint8) for _ in range(20)],
        "repeated": [*CLEAN[:10]] * 2
        + [(CLEAN[9] + rng.normal(0, 3, CLEAN[9].shape)).clip(0, 255).astype(np.uint8)] * 2,
    }
    for fault, images in faults.items():
        assert [p.state for p in feed(model, images)] == [fault] * len(images)
    assert state(model, *learned) == before
    assert feed(model, corrupted(CLEAN[10:11], "contrast"))[0].state == "adapting"


def faults_of(screen, frames):
    return list(map(screen.fault, frames, measure_frames(frames).spectra))


def test_a_still_scene_is_news_when_its_lens_blurs_or_its_sensor_turns_noisy():
    scene, screen = pictures(1, 224), FrameFilter(POLICY)
    scene = (
        (scene + np.random.default_rng(0).normal(0, 10, scene.shape)).clip(0, 255).astype(np.uint8)
    )
    blurred, noisy = corrupted(scene, "gaussian_blur", 1), corrupted(scene, "gaussian_noise", 1)
    verdicts = faults_of(screen, np.concatenate([scene, scene, blurred, blurred, noisy]))
    assert verdicts == [None, "repeated", None, "repeated", None]


def test_a_fixed_camera_adapts_though_most_of_each_frame_never_changes():
    frames = np.repeat(pictures(1, 32), 200, 0)
    frames[:, :, :12] = 255
    frames[:, 8:24, 14:30] = CLEAN[:200, ::2, ::2]
    screen = FrameFilter(POLICY)
    assert faults_of(screen, frames).count(None) > 150
