"""Footage through run, compare and produce."""

import json

import numpy as np
import pytest

from adapting import CLEAN, TRUTHS, adapter, feed
from filming import CLASSES, numbered, numbers_of, play, write_images, write_video
from harness import TINY, answers, assert_refused, assert_same_results, cli, read_csv
from stream_tta import CompareSettings, RunSettings, UsageError, compare, run
from stream_tta.experiments import trial
from stream_tta.scenarios import footage_stream

MODEL = {"bundle": TINY, "batch_size": 24}
DUST = """
duration = "20s"
frame_rate = "1/s"
[[effects]]
effect = "dust"
severity = { curve = "steps", times = ["5s"], values = [4] }
[[events]]
event = "wipe"
at = "15s"
"""


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yard")
    write_images(folder / "gate", CLEAN[:50])
    (folder / "gate/img7.jpg").write_bytes(b"")
    write_video(folder / "dock.mp4", list(CLEAN[50:90]))
    rows = [f"img{n}.jpg,gate,{CLASSES[TRUTHS[n]]}" for n in range(0, 50, 5)] + ["0-4,dock,1"]
    (folder / "labels.csv").write_text("\n".join(["file,camera,label", *rows]))
    return {"footage": str(folder), "labels": folder / "labels.csv"}


def test_a_run_answers_footage_as_it_is_and_in_live_mode(tmp_path):
    np.savez(tmp_path / "cam.npz", images=CLEAN[:60], labels=TRUTHS[:60])
    results = run(RunSettings(**MODEL, footage=str(tmp_path / "cam.npz"), out=tmp_path / "out"))
    expected = feed(adapter(**MODEL), CLEAN[:60])
    assert answers(read_csv(tmp_path / "out")) == answers(map(vars, expected))
    assert results["error"] == pytest.approx(
        100 * np.mean([p.label for p in expected] != TRUTHS[:60])
    )


def test_with_no_labels_the_report_shows_drift_and_what_changed(yard, tmp_path):
    result = cli("run", **MODEL, footage=yard["footage"], out=tmp_path)
    assert result.returncode == 0, result.stderr
    results, rows = json.loads((tmp_path / "results.json").read_text()), read_csv(tmp_path)
    dock, gate = results["sensors"]
    assert (results["error"], results["answered"], gate["skipped"]) == (None, 89, {"damaged": 1})
    changed = [row["label"] != row["frozen_label"] for row in rows if row["sensor"] == "dock"]
    assert dock["changed"] == pytest.approx(100 * np.mean(changed))
    assert f"{dock['drift']:.3f}" in result.stdout
    assert (tmp_path / "report.html").exists()


def test_a_stopped_run_goes_on_to_the_same_end(yard, tmp_path, monkeypatch):
    whole = run(RunSettings(**MODEL, **yard, out=tmp_path / "whole"))
    monkeypatch.setattr(footage_stream, "_SHOTS_AT_ONCE", 20)
    for name, value in {"BOOKMARK_SECONDS": 0, "BOOKMARK_SHARE": 1e9, "WATCH_SECONDS": -1}.items():
        monkeypatch.setattr(trial, name, value)
    settings, seen = RunSettings(**MODEL, **yard, out=tmp_path / "parts"), []

    def interrupt(results):
        if results["answered"] > 40:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(settings, interrupt)
    assert_same_results(run(settings, seen.append), whole)
    assert seen[0]["answered"] > 60
    assert read_csv(settings.out) == read_csv(tmp_path / "whole")
    assert whole["frames"] == 15


def test_a_stopped_run_whose_folder_has_gained_a_file_says_why_it_starts_again(
    tmp_path, monkeypatch, caplog
):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(trial, "BOOKMARK_SECONDS", 0)
    footage = write_images(tmp_path / "gate", numbered(4))
    settings = RunSettings(**MODEL, footage=str(footage), out=tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        run(settings, interrupt)
    write_images(footage, numbered(5))
    assert run(settings)["answered"] == 5
    assert "starts from the first frame" in caplog.text
    assert "other files or labels" in caplog.text


def test_kafka_gives_the_same_predictions_and_results(yard, pipeline, tmp_path):
    expected = run(RunSettings(**MODEL, **yard, out=tmp_path / "run"))
    pipeline.produce(**yard, bundle=TINY)
    pipeline.start("worker", **MODEL, mode="live")
    pipeline.start("evaluator")
    pipeline.wait(lambda: pipeline.wait_for_scored(15)["answered"] == 89)
    assert answers(pipeline.read("predictions")) == answers(read_csv(tmp_path / "run"))
    assert_same_results(pipeline.status(), expected)


@pytest.mark.parametrize("labelled", [True, False])
def test_methods_are_compared_on_footage(labelled, yard, tmp_path):
    given = yard if labelled else {"footage": yard["footage"]}
    compare(CompareSettings(**MODEL, **given, methods=["source", "bn"], out=tmp_path / "both"))
    run(RunSettings(**MODEL, **given, method="bn", out=tmp_path / "alone"))
    (table,) = (tmp_path / "both").glob("bn*/**/predictions.csv")
    assert read_csv(table.parent) == read_csv(tmp_path / "alone")


def test_a_scenario_degrades_footage_in_its_order_and_repeats_it(tmp_path):
    (tmp_path / "dust.toml").write_text(DUST)
    np.savez(tmp_path / "cam.npz", images=numbered(8), labels=np.arange(8))
    given = {"footage": tmp_path / "cam.npz", "scenario": str(tmp_path / "dust.toml")}
    shots = play(**given)
    assert [(s.truth, s.time) for s in shots] == [(n % 8, 1000 * n) for n in range(20)]
    assert [s.id for s in shots[7:10]] == ["7", "0#2", "1#2"]
    assert [bool(np.ptp(s.pixels)) for s in shots] == [5 <= n < 15 for n in range(20)]
    assert numbers_of(shots[15:]) == [7, 0, 1, 2, 3]
    assert np.array_equal([s.pixels for s in play(**given, start=9)], [s.pixels for s in shots[9:]])


@pytest.mark.parametrize(("batch_size", "warned"), [(10, True), (5, False)])
def test_a_report_warns_of_a_batch_that_spans_an_event(batch_size, warned, tmp_path):
    (tmp_path / "dust.toml").write_text(DUST)
    given = {"data": "sample", "scenario": tmp_path / "dust.toml", "batch_size": batch_size}
    said = cli("run", bundle=TINY, method="bn", mode="batch", **given, out=tmp_path / "out").stdout
    assert ("--mode live" in said) == warned
    assert ("--mode live" in (tmp_path / "out/report.html").read_text()) == warned


@pytest.mark.parametrize("part", ["", "gate", "dock.mp4"])
def test_data_that_looks_like_footage_says_so(part, yard, tmp_path):
    result = cli("run", bundle=TINY, data=f"{yard['footage']}/{part}", out=tmp_path)
    assert_refused(result, "--footage")


def test_folders_that_are_none_of_the_classes_are_refused(tmp_path):
    for camera in ("gate", "dock"):
        write_images(tmp_path / "yard" / camera, CLEAN[:3])
    with pytest.raises(UsageError, match=f"{CLASSES[0]}.*--footage"):
        run(RunSettings(bundle=TINY, data=str(tmp_path / "yard"), out=tmp_path / "out"))


@pytest.mark.parametrize(
    ("damaged", "alerts"),
    [
        (range(2, 30, 3), []),
        (range(10, 15), ["firing", "resolved"]),
        ([*range(10, 15), 20], ["firing", "resolved"]),
        (range(25, 30), ["firing"]),
    ],
)
def test_only_damaged_frames_in_a_row_make_a_camera_unreadable(tmp_path, damaged, alerts):
    write_images(tmp_path / "gate", CLEAN[:30])
    for number in damaged:
        (tmp_path / f"gate/img{number}.jpg").write_bytes(b"")
    given = {"footage": str(tmp_path / "gate"), "method": "source", "out": tmp_path / "out"}
    results = run(RunSettings(**MODEL, **given))
    assert [(one["kind"], one["state"]) for one in results["alerts"]] == [
        ("unreadable", state) for state in alerts
    ]
    assert (results["sensors"][0]["state"] == "unreadable") == (alerts == ["firing"])
