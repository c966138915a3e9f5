"""Resets at each shift, the gradual levels and clean accuracy."""

from statistics import mean

import numpy as np
import pytest

from harness import TINY, read_csv
from stream_tta import RunSettings, run
from stream_tta.data import open_data
from stream_tta.methods import augmentation
from stream_tta.producer.records import to_records
from stream_tta.scenarios.stream import Stream
from stream_tta.transport.log import Topic
from stream_tta.transport.records import Command

DATA = open_data("sample")

SAMPLE = {"bundle": TINY, "data": "sample"}


@pytest.fixture(autouse=True)
def few_views(monkeypatch):
    monkeypatch.setattr(augmentation, "VIEWS", 2)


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
        settings = {
            "bundle": "sample",
            "method": method,
            "clean": str(clean),
            "per_segment": 8,
            "batch_size": 50,
        }
        results = run(RunSettings(**SAMPLE | settings, out=tmp_path))
        return results["clean_accuracy"], results["frozen_clean_accuracy"]

    frozen, same = accuracies("source")
    assert frozen == same > 85
    assert accuracies("tent")[0] > 80
    ruined, same = accuracies("tent+trains=blocks+adam-rate=1")
    assert ruined < 50
    assert same == frozen
