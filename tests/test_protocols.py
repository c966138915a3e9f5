"""The sliding window, resets at each shift, the gradual levels and clean accuracy."""

from statistics import mean

import numpy as np
import pytest
import torch

from checking import assert_near
from harness import read_csv
from stream_tta import Adapter, ModelSettings, RunSettings, UsageError, run
from stream_tta.data import open_data
from stream_tta.methods import METHODS, augmentation
from stream_tta.models.classifier import to_images
from stream_tta.pipeline.replay import to_records
from stream_tta.scenarios.stream import Stream
from stream_tta.transport.log import Topic
from stream_tta.transport.records import Command

DATA = open_data("sample")
PIXELS = np.stack([DATA.read(index) for index in range(60)])
SAMPLE = {"bundle": "sample", "data": "sample"}

BETWEEN_STEPS = {
    "bn": lambda m, ring: m.student(ring),
    "tent": lambda m, ring: m.student(ring),
    "roid": lambda m, ring: m.student(ring),
    "dplot": lambda m, ring: m.student(ring),
    "cotta": lambda m, ring: m.teacher(ring),
    "rmt": lambda m, ring: (m.student(ring) + m.teacher(ring)) / 2,
    "adacontrast": lambda m, ring: torch.cat([m.predict(image[None]) for image in ring]),
}


@pytest.fixture(autouse=True)
def few_views(monkeypatch):
    monkeypatch.setattr(augmentation, "VIEWS", 2)


@pytest.mark.parametrize("name", BETWEEN_STEPS)
def test_the_sliding_window_equals_its_transcription(name, bundle):
    ours = Adapter(ModelSettings(bundle="sample", method=name, window=4, batch_size=8))
    method, ring = METHODS[name](bundle, batch_size=4), []
    for t, pixels in enumerate(PIXELS[:14]):
        if t == 9:
            ours.reset()
            method.reset()
        slot = t % 4
        ring[slot : slot + 1] = [bundle.manifest.preprocessing.fit(pixels)]
        images = to_images(np.stack(ring), torch.device("cpu"))
        method.scale_rates(4 / 8)
        logits = method.step(images) if slot == 3 else BETWEEN_STEPS[name](method, images)
        confidence, label = logits[slot].detach().softmax(0).max(0)
        (answer,) = ours.feed(pixels)
        assert answer.label == label
        assert_near(torch.tensor(answer.confidence), confidence, 1e-5)


@pytest.mark.parametrize(
    "protocol", [{"batch_size": 8}, {"window": 8}, {"mode": "live", "batch_size": 16}], ids=str
)
@pytest.mark.parametrize("method", ["adacontrast", "cotta", "eata", "sar", "rmt", "rdumb", "roid"])
def test_a_sensor_resumes_exactly(method, protocol, tmp_path):
    settings = ModelSettings(bundle="sample", method=method, seed=5, **protocol)
    first, second = Adapter(settings), Adapter(settings)

    def feed(adapter, frames):
        return [p for t in frames for p in adapter.feed(PIXELS[t], time=t)]

    feed(first, range(35))
    first.save(tmp_path)
    second.restore(tmp_path)
    answers = feed(first, range(35, 60))
    assert answers == feed(second, range(35, 60))
    assert answers[-1].model_version > answers[0].model_version > 0
    assert answers[-1].rollbacks == 0


def test_the_seed_the_window_and_the_options_shape_the_state(tmp_path):
    def adapter(**settings):
        return Adapter(ModelSettings(bundle="sample", **settings))

    for made, wanted, message in [
        ({"method": "roid"}, {"method": "roid", "seed": 1}, r"with --seed 0 \(not 1\)\."),
        ({}, {"window": 8}, r"with no --window\."),
        ({}, {"method": "dplot+entropy=off"}, r"--method dplot \(not dplot\+entropy=off\)"),
    ]:
        adapter(**made).save(tmp_path)
        with pytest.raises(UsageError, match=message):
            adapter(**wanted).restore(tmp_path)
    adapter(seed=1).restore(tmp_path)  # DPLOT draws nothing
    with pytest.raises(UsageError, match="protocol of batch mode"):
        adapter(window=8, mode="live")


def test_reset_each_shift_starts_every_corruption_from_the_bundle(tmp_path):
    def confidences(method, scenario):
        where = {"scenario": scenario, "out": tmp_path, "sensors": 2}
        run(RunSettings(**SAMPLE, **where, method=method, per_segment=8, batch_size=4))
        rows = [row for row in read_csv(tmp_path) if row["sensor"] == "sensor-1"]
        return np.array([float(row["confidence"]) for row in rows]).reshape(15, 2, 4)

    plain = confidences("bn", "continual")
    unadapted = np.isclose(confidences("tent", "reset-each-shift"), plain, 0, 1e-6).all(2)
    assert unadapted.tolist() == [[True, False]] * 15
    assert np.isclose(confidences("tent", "continual"), plain, 0, 1e-6).all(2).sum() == 1


def test_a_replay_that_resumes_at_a_shift_still_sends_its_reset():
    stream = Stream(RunSettings(**SAMPLE, scenario="reset-each-shift", per_segment=3, out="."))
    reset = Command(action="reset").pack()

    def frames(start):
        records = [record for shots in stream.play(start) for record in to_records(shots)]
        return [record.value for record in records if record.topic is Topic.FRAMES]

    assert (frames(0).count(reset), frames(3).count(reset), frames(4).count(reset)) == (14, 14, 13)
    assert frames(3)[0] == reset


def test_gradual_results_give_the_means_over_segments(tmp_path):
    results = run(
        RunSettings(**SAMPLE, method="bn", scenario="gradual", per_segment=3, out=tmp_path)
    )
    rows = read_csv(tmp_path)
    segments = [rows[start : start + 3] for start in range(0, len(rows), 3)]
    errors = [100 * mean(row["label"] != row["truth"] for row in one) for one in segments]
    assert len(errors) == 135
    assert results["levels"]["1-5"]["error"] == pytest.approx(mean(errors))
    assert results["levels"]["5"]["error"] == pytest.approx(mean(errors[4::9]))


def test_clean_accuracy_is_the_final_students(tmp_path):
    clean = tmp_path / "clean.npz"
    order = np.argsort(DATA.labels.values[:200])  # in runs of one class, as folders are
    np.savez(clean, images=[DATA.read(i) for i in order], labels=DATA.labels.values[order])

    def accuracies(method):
        settings = {"method": method, "clean": str(clean), "per_segment": 8, "batch_size": 50}
        results = run(RunSettings(**SAMPLE, **settings, out=tmp_path))
        return results["clean_accuracy"], results["frozen_clean_accuracy"]

    frozen, same = accuracies("source")
    assert frozen == same > 85
    assert accuracies("tent")[0] > 80
    ruined, same = accuracies("tent+trains=blocks+adam-rate=1")
    assert ruined < 50
    assert same == frozen
