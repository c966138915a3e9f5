"""Live mode and its guard, on the sample."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_tta.worker.live.mode as live
from stream_tta import Adapter, ModelSettings, PrepareSettings, corrupt, prepare
from stream_tta.data import open_data
from stream_tta.methods.class_statistics import expectations
from stream_tta.methods.dplot import Dplot
from stream_tta.sample import SAMPLE_BUNDLE
from stream_tta.worker.guard import COLLAPSED, HEALTHY, health
from stream_tta.worker.live import tracking
from stream_tta.worker.live.memory import Memory
from stream_tta.worker.live.prior import ClassPrior
from stream_tta.worker.mode import phase_of

DATA = open_data("sample")
ORDER = np.random.default_rng(0).permutation(len(DATA))
CLEAN, TRUTHS = np.stack([DATA.read(index) for index in ORDER]), DATA.labels.values[ORDER]


def corrupted(images, name, severity=5):
    return corrupt(images, name, severity, [[n] for n in range(len(images))])


def adapter(sensor="cam", **changes):
    return Adapter(ModelSettings(**{"bundle": "sample", "mode": "live"} | changes), sensor)


def feed(model, images, start=0):
    return [p for n, image in enumerate(images, start) for p in model.feed(image, n, 100 * n)]


def error(predictions, truths, field="label"):
    return 100 * np.mean([getattr(p, field) for p in predictions] != np.asarray(truths))


def state(model, *prefixes):
    tensors = model._sensor.capture().tensors
    return {name: t.numpy().tobytes() for name, t in tensors.items() if name.startswith(prefixes)}


@pytest.mark.parametrize("method", ["source", "bn", "tent", "dplot"])
def test_each_frame_is_answered_at_once_and_a_restored_model_goes_on_alike(method, tmp_path):
    images, first = corrupted(CLEAN[:100], "snow"), adapter(method=method, batch_size=24)
    assert [len(first.feed(image)) for image in images[:30]] == [1] * 30
    learns, count = method in ("tent", "dplot"), 30
    while learns and not state(first, "flight"):
        count += len(first.feed(images[count]))
    first.save(tmp_path)
    second = adapter(method=method, batch_size=24)
    second.restore(tmp_path)
    answers = feed(first, images[count:], count)
    assert feed(second, images[count:], count) == answers
    assert state(first, "") == state(second, "")
    assert (answers[-1].model_version > 0) == learns


def test_an_update_runs_beside_the_answers_and_lands_on_its_frame_however_late(monkeypatch):
    expected = feed(adapter(batch_size=24), CLEAN[:70])
    landing = next(n for n, p in enumerate(expected) if p.model_version == 1)
    step, release = Dplot.step, threading.Event()
    monkeypatch.setattr(Dplot, "step", lambda *a: release.wait(60) and step(*a))
    model = adapter(batch_size=24)
    early = feed(model, CLEAN[:landing])  # these would hang if they waited for the step
    threading.Timer(0.2, release.set).start()
    assert early + feed(model, CLEAN[landing:70], landing) == expected


def test_tracking_repairs_a_one_class_camera_that_batch_statistics_ruin():
    images, truths = corrupted(CLEAN[TRUTHS == 7], "brightness"), [7] * 200
    tracked = feed(adapter(method="bn", class_prior=False), images)
    by_batch = feed(adapter(method="bn", mode="batch"), images)
    assert error(tracked, truths) < min(error(tracked, truths, "frozen_label") - 30, 40)
    assert error(by_batch, truths) > 60


def test_video_of_one_object_at_a_time_is_not_taken_for_the_sensor(monkeypatch):
    def moved():
        model = adapter(method="bn")
        before = model._sensor.capture().tensors["live.layer1.0.bn2.running_var"]
        for image in CLEAN[:3]:
            shots = np.stack(
                [
                    np.roll(image, (n // 5 - 2, int(abs(n % 10 - 4.5)) - 2), (0, 1))
                    for n in range(20)
                ]
            )
            feed(model, shots)
        after = model._sensor.capture().tensors["live.layer1.0.bn2.running_var"]
        return (after / before).log().abs().mean()

    cautious = moved()
    monkeypatch.setattr(tracking, "FEW_SCENES", 0)
    assert cautious < moved() / 5


def test_the_sensors_part_of_the_statistics_is_told_from_the_classes(bundle):
    expected = expectations(bundle.model, bundle.prepared)["layer2.0.bn1"]
    first, second = bundle.prepared["classes.layer2.0.bn1"][:, 3]
    scale, shift = 0.5, 2.0  # what the sensor does to a layer's input
    moments = [scale * first + shift, scale**2 * second + 2 * scale * shift * first + shift**2]
    mean, variance = expected.of_sensor(torch.stack(moments), torch.eye(10)[3])
    torch.testing.assert_close(mean, scale * expected.mean + shift, atol=1e-3, rtol=0)
    torch.testing.assert_close(variance, scale**2 * expected.variance, atol=0, rtol=1e-2)


def test_with_no_source_data_one_clean_class_is_left_alone_and_fog_is_followed(tmp_path):
    weights = SAMPLE_BUNDLE / "source.safetensors"
    bundle = str(prepare(PrepareSettings(model="cifar-resnet8", weights=weights, out=tmp_path)))
    plain = {"bundle": bundle, "method": "bn", "class_prior": False}
    alone = feed(adapter(**plain), CLEAN[TRUTHS == 9])
    assert error(alone, [9] * 200) <= error(alone, [9] * 200, "frozen_label") + 10
    bright = feed(adapter(**plain), corrupted(CLEAN[:200], "brightness"))
    assert error(bright, TRUTHS[:200]) < error(bright, TRUTHS[:200], "frozen_label") - 30


def test_the_prior_acts_on_runs_and_not_on_a_shuffled_stream():
    def leaning(labels):
        prior = ClassPrior(10)
        for label in labels:
            prior.learn(0.9 * torch.eye(10)[label] + 0.01)
        return prior.weigh(torch.full([10], 0.1))[labels[-1]].item()

    assert leaning(TRUTHS[:300]) == pytest.approx(0.1)
    assert 0.5 < leaning(np.sort(TRUTHS[:300])) < 41 / 50


@settings(max_examples=10)
@given(st.sampled_from([2, 10, 1000]), st.integers(0, 2**32))
def test_the_memory_holds_the_latest_frames_of_each_class(classes, seed):
    labels = np.random.default_rng(seed).integers(0, classes, 200)
    memory, quota = Memory(20, classes, 1), max(1, 20 // classes)
    for number, label in enumerate(labels):
        memory.add(torch.full([1, 1, 3], number, dtype=torch.uint8), label)
    latest = sorted(n for c in set(labels) for n in np.flatnonzero(labels == c)[-quota:])[-20:]
    assert sorted(memory.batch()[:, 0, 0, 0].tolist()) == latest
    assert memory.balanced


def test_a_one_class_cameras_mistakes_are_no_batch_to_learn_from():
    memory = Memory(100, 10, 1)
    for label in np.random.default_rng(0).choice(10, 1000, p=[0.55] + [0.05] * 9):
        memory.add(torch.zeros(1, 1, 3, dtype=torch.uint8), label)
    assert len(memory.batch()) == 100
    assert not memory.balanced


def test_blank_stuck_and_repeated_frames_are_answered_and_change_nothing():
    model, rng = adapter(batch_size=24, class_prior=False), np.random.default_rng(0)
    feed(model, CLEAN[:10])
    before = state(model, "method", "live", "memory", "prior", "counts", "window", "tracker")
    faults = {
        "blank": [np.zeros_like(CLEAN[0]), np.full_like(CLEAN[0], 255)]
        + [rng.integers(0, 12, CLEAN[0].shape, np.uint8) for _ in range(20)],
        "repeated": [*CLEAN[:10]] * 2
        + [(CLEAN[9] + rng.normal(0, 3, CLEAN[9].shape)).clip(0, 255).astype(np.uint8)] * 2,
    }
    for fault, images in faults.items():
        assert [p.state for p in feed(model, images)] == [fault] * len(images)
    assert (
        state(model, "method", "live", "memory", "prior", "counts", "window", "tracker") == before
    )
    assert feed(model, corrupted(CLEAN[10:11], "contrast"))[0].state == "adapting"


def test_a_ruinous_rate_is_rolled_back_and_without_the_guard_it_ruins(monkeypatch):
    images, changes = corrupted(CLEAN[:400], "impulse_noise"), {"batch_size": 60}
    model = adapter(**changes, learning_rate_scale=100)
    untouched = state(model, "method.student.linear", "method.whole_adam", "method.block_adam")
    guarded = feed(model, images)
    assert guarded[-1].rollbacks >= 3
    assert (
        state(model, "method.student.linear", "method.whole_adam", "method.block_adam") == untouched
    )
    assert error(guarded, TRUTHS[:400]) < error(guarded, TRUTHS[:400], "frozen_label")
    monkeypatch.setattr(live, "COLLAPSED", -np.inf)
    unguarded = feed(adapter(**changes, learning_rate_scale=100), images)
    assert error(unguarded, TRUTHS[:400]) > error(guarded, TRUTHS[:400]) + 10


def test_one_answer_to_everything_is_a_collapse_unless_the_frozen_model_gives_it_too():
    assert feed(adapter(method="bn"), CLEAN[TRUTHS == 1][:110])[-1].rollbacks == 0
    model = adapter(method="bn")
    bias = model._sensor._mode._blend.network.linear.bias
    bias.data = bias.index_fill(0, torch.tensor(3), 1000)  # a copy, since the bundle's is shared
    answers = feed(model, CLEAN[:160])
    assert answers[-1].rollbacks == 1
    assert error(answers[-50:], TRUTHS[110:160]) < 25 < error(answers[:50], TRUTHS[:50])


def test_a_slow_decay_returns_to_the_last_healthy_state_with_its_optimisers(monkeypatch):
    doubtful = (HEALTHY + COLLAPSED) / 2
    verdicts = iter([1, 1, doubtful, doubtful, 0])
    model, seen = adapter(batch_size=24), {}
    update = model._engine.trainer._update
    monkeypatch.setattr(
        model._engine.trainer, "_update", lambda *a: update(*a)._replace(health=next(verdicts))
    )
    for image in CLEAN:
        (answer,) = model.feed(image)
        seen[answer.model_version] = state(model, "method.student.linear", "method.whole_adam")
        if answer.rollbacks:
            break
    assert answer.model_version == 5
    assert seen[5] == seen[2] != seen[4]


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_weights_that_are_not_finite_never_survive_a_step(mode, monkeypatch):
    step = Dplot.step

    def poisoned(self, images):
        logits = step(self, images)
        self.student.network.linear.bias.data[0] = torch.inf
        return logits

    monkeypatch.setattr(Dplot, "step", poisoned)
    model = adapter(mode=mode, batch_size=24)
    answers = feed(model, CLEAN[:72])
    assert (answers[-1].rollbacks > 0, answers[-1].model_version) == (True, 0)
    assert all(np.isfinite(p.confidence) for p in answers)
    assert all(tensor.isfinite().all() for tensor in model._sensor.capture().tensors.values())


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_health_is_high_for_agreement_and_nil_for_collapse(classes):
    generator = torch.Generator().manual_seed(0)
    frozen, unrelated = 4 * torch.randn(2, 200, classes, generator=generator)
    assert health(frozen, frozen) >= 1
    assert health(frozen[:1].expand_as(frozen), frozen) == pytest.approx(0, abs=1e-4)
    assert abs(health(unrelated, frozen)) < 0.25


def test_drift_shows_a_dirty_lens_that_adaptation_has_repaired_and_not_a_class():
    images = corrupted(CLEAN[:200], "brightness")
    adapted, unadapted = feed(adapter(method="bn"), images), feed(adapter(method="source"), images)
    assert error(adapted, TRUTHS[:200]) < error(unadapted, TRUTHS[:200]) - 30
    assert [p.drift for p in adapted] == [p.drift for p in unadapted]
    one_class = feed(adapter(method="source"), CLEAN[TRUTHS == 5])
    assert adapted[0].drift is None
    assert one_class[-1].drift < 0.02 < 0.1 < adapted[-1].drift


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_updates_are_rationed_by_the_records_time(mode):
    answers = feed(adapter(mode=mode, method="tent", batch_size=12, update_interval=6), CLEAN[:240])
    changes = np.flatnonzero(np.diff([p.model_version for p in answers]))
    assert len(changes) >= 2
    assert set(np.diff(changes)) == {60}


def test_numbered_sensors_update_evenly_apart():
    phases = np.sort([phase_of(f"cam-{n}") for n in range(8)])
    assert np.diff([*phases, phases[0] + 1]).min() > 0.08
    firsts = [
        [p.model_version for p in feed(adapter(name, method="tent", batch_size=40), CLEAN[:90])]
        for name in ("cam-0", "cam-1")
    ]
    assert firsts[0].index(1) != firsts[1].index(1)


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_freeze_resume_rollback_and_reset(mode):
    weights = ("method.student.linear", "method.whole_adam")
    model = adapter(mode=mode, batch_size=24)
    fresh = state(model, "method", "memory")
    history = {0: state(model, *weights)}
    for image in CLEAN[:96]:
        for answer in model.feed(image)[-1:]:
            history[answer.model_version] = state(model, *weights)
    model.freeze()
    held = state(model, *weights)
    frozen = feed(model, [*CLEAN[100:124]] * 2)
    assert [p.confidence for p in frozen[:24]] == [p.confidence for p in frozen[24:]]
    assert ({p.state for p in frozen}, state(model, *weights)) == ({"frozen"}, held)

    model.rollback()
    if mode == "live":
        assert state(model, *weights) == history[answer.model_version - 1] != held
    else:
        assert state(model, "method", "memory") == fresh
    model.resume()
    before = state(model, *weights)
    feed(model, CLEAN[200:248])
    assert state(model, *weights) != before
    model.reset()
    assert state(model, "method", "memory") == fresh


def test_without_flip_no_network_sees_a_mirror_image(bundle):
    method = Dplot(replace(bundle, manifest=bundle.manifest.model_copy(update={"flip": False})))
    images, seen = torch.rand(4, 3, 32, 32), []
    for network in (method.student, method.teacher):
        network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    assert method.step(images).shape == method.predict(images).shape == (4, 10)
    assert [torch.equal(x, images) for x in seen] == [True] * 4
    assert feed(adapter(flip=False), CLEAN[:1]) != feed(adapter(), CLEAN[:1])
