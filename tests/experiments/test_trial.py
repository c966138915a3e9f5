import json
import random
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

import stream_tta.experiments.trial
from adapting import CLEAN
from harness import TINY, answers, read_csv
from stream_tta import RunSettings, UsageError, run
from stream_tta.corruptions.effects import apply_effect
from stream_tta.producer.records import to_records
from stream_tta.reporting.tables import results_notes
from stream_tta.scenarios.catalogue import Segment
from stream_tta.snapshots.directory_store import DirectoryStore

SMALL = {"bundle": TINY, "data": "sample", "per_segment": 3, "batch_size": 3, "method": "tent"}


def go(out, **changes):
    return run(RunSettings(**SMALL | changes, out=out)), read_csv(out)


def error(rows, column):
    return 100 * sum(row[column] != row["truth"] for row in rows) / len(rows)


def test_the_results_are_what_the_predictions_add_up_to(tmp_path):
    results, rows = go(tmp_path, sensors=2)
    assert json.loads((tmp_path / "results.json").read_text()) == results
    released = "id sensor domain severity truth label confidence frozen_label"
    levels = "level frozen_class_name changed"
    assert " ".join(rows[0]) == f"{released} risk frozen_risk diagnosis class_name bundle {levels}"
    assert results["frames"] == len({row["id"] for row in rows}) == 90
    assert results["error"] == error(rows, "label")
    assert results["frozen_error"] == error(rows, "frozen_label")
    assert [d["domain"] for d in results["domains"]] == list(
        dict.fromkeys(r["domain"] for r in rows)
    )
    for domain in results["domains"]:
        own = [row for row in rows if row["domain"] == domain["domain"]]
        assert (domain["severity"], domain["frames"], domain["error"]) == (
            5,
            6,
            error(own, "label"),
        )
    assert results["manifest"]["corruptions"] == "on the fly"


def test_the_manifest_is_enough_to_repeat_a_run(tmp_path):
    results, rows = go(tmp_path / "a", seed=5, method="tent", sensors=2)
    again = {key: v for key, v in results["manifest"].items() if key in RunSettings.model_fields}
    run(RunSettings(**again, out=tmp_path / "b"))
    assert read_csv(tmp_path / "b") == rows


def test_scrambling_labels_and_domains_changes_no_prediction(tmp_path, monkeypatch):
    _, honest = go(tmp_path / "a")
    rng = random.Random(0)

    def scrambled(shots):
        return to_records(
            shot._replace(
                truth=rng.randrange(10), segment=Segment(rng.choice("abc"), rng.randrange(6))
            )
            for shot in shots
        )

    monkeypatch.setattr(stream_tta.experiments.trial, "to_records", scrambled)
    _, rows = go(tmp_path / "b")
    assert answers(rows) == answers(honest)
    assert {row["domain"] for row in rows} == set("abc")
    assert error(rows, "label") > error(honest, "label")


def test_a_sensor_is_not_affected_by_the_others(tmp_path):
    _, alone = go(tmp_path / "a")
    _, together = go(tmp_path / "b", sensors=2)
    assert [row for row in together if row["sensor"] == "sensor-0"] == alone


def test_the_frozen_model_is_the_source_method_and_can_be_switched_off(tmp_path):
    _, source = go(tmp_path / "a", method="source")
    _, both = go(tmp_path / "b")
    results, alone = go(tmp_path / "c", frozen=False)
    assert [row["frozen_label"] for row in both] == [row["label"] for row in source]
    unknown = {"frozen_label": "", "frozen_risk": "", "frozen_class_name": "", "changed": ""}
    assert alone == [a | unknown | {"risk": b["risk"]} for a, b in zip(both, alone, strict=True)]
    assert results["frozen_error"] is None


def test_dplot_repairs_the_sample_model(tmp_path):
    results, _ = go(tmp_path, bundle="sample", method="dplot", per_segment=16, batch_size=None)
    assert results["error"] <= results["frozen_error"] - 10


def test_a_run_replaces_its_own_files_and_only_when_it_succeeds(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    go(tmp_path, method="source")
    results, _ = go(tmp_path, method="bn")

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(RunSettings(**SMALL, out=tmp_path), interrupt)
    assert json.loads((tmp_path / "results.json").read_text()) == results
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == [
        "notes.txt",
        "predictions.csv",
        "report.html",
        "results.json",
        "stream-tta-snapshots",
    ]


def test_nothing_of_an_interrupted_run_writes_on_into_the_next(tmp_path, monkeypatch):
    writing, written, collect = threading.Event(), threading.Event(), DirectoryStore.collect

    def on_a_slow_disk(store):
        writing.set()
        time.sleep(0.3)
        collect(store)
        written.set()

    def interrupt(_):
        assert writing.wait(30)
        raise KeyboardInterrupt

    monkeypatch.setattr(DirectoryStore, "collect", on_a_slow_disk)
    with pytest.raises(KeyboardInterrupt):
        run(RunSettings(**SMALL, out=tmp_path), interrupt)
    assert written.is_set()
    assert not list(tmp_path.iterdir())


def test_bad_input_is_refused_before_any_work(tmp_path):
    np.savez(tmp_path / "d.npz", images=np.zeros((6, 32, 32), np.uint8), labels=[0] * 5 + [10])
    with pytest.raises(UsageError, match="label 10"):
        go(tmp_path / "out", data=str(tmp_path / "d.npz"))
    with pytest.raises(UsageError, match="Cannot write"):
        go(tmp_path / "d.npz" / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["d.npz"]


def test_warming_up_does_not_count_against_the_speed(tmp_path, monkeypatch):
    ticks = iter([0, *range(1000, 10**6)])  # the first frames take 1,000 seconds, and others 1
    clock = SimpleNamespace(monotonic=lambda: next(ticks))
    monkeypatch.setattr(stream_tta.experiments.trial, "time", clock)
    results, rows = go(tmp_path)
    assert results["frames_per_second"] > len(rows) / 200


def test_a_camera_unlike_the_source_is_named_once_and_raises_no_alert(tmp_path):
    soft = apply_effect("motion_blur", CLEAN[:400].astype("f"), 3, [0], [[n] for n in range(400)])
    np.savez(tmp_path / "gate.npz", images=soft.astype("u1"))
    given = {"footage": str(tmp_path / "gate.npz"), "method": "source", "error_limit": 99}
    results = run(RunSettings(**given, bundle="sample", out=tmp_path / "out"))
    (row,) = results["sensors"]
    assert (row["diagnosis"], row["unlike_source"], results["alerts"]) == (None, "blurred", [])
    assert sum("Unlike the source" in note for note in results_notes(results)) == 1


def test_the_notes_give_the_range_of_the_gain(tmp_path):
    results, _ = go(tmp_path)
    low, high = results["gain_interval"]
    assert f"gains {low:.1f} to {high:.1f} points" in " ".join(results_notes(results))
