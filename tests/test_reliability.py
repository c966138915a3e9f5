"""A simulation's results, and running one: paced, gated, stopped and through Kafka."""

import json
import subprocess
import sys
import time

import pytest

from harness import answers, arguments, assert_same_results, cli, read_csv
from simulating import DAY, HOUR, effect, write
from stream_tta import CompareSettings, ProduceSettings, RunSettings, UsageError, compare, run
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.reliability import assess
from stream_tta.evaluator.results import summarise
from stream_tta.evaluator.totals import Timeline, Window
from stream_tta.pipeline import replay
from stream_tta.pipeline import run as running
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Label, Prediction

FOULING = (
    'sensors = ["a", "b"]\nwindow = "2d"\n'
    + effect("dust", '{ curve = "steps", times = ["2d"], values = [5] }', 'sensors = "a"')
    + effect("dropped_frames", 1, 'sensors = "b"\nfade_in = ["9d", "9d"]')
    + '[[events]]\nevent = "wipe"\nat = "8d"\nsensors = "a"'
)
MODEL = {"bundle": "sample", "batch_size": 16}


def test_the_figures_follow_their_definitions():
    columns = {
        "wrong": [10, 20, 30, 60, 40, 25, 10, 90, 90, 90],
        "frozen_wrong": [10, 50, 70, 80, 10, 10, 10, 10, 10, 10],
        "degraded": [0, 0, 100, 100, 0, 0, 0, 0, 100, 0],
        "touched": [0, 100, 100, 100, 0, 0, 0, 0, 100, 0],
        "drift": [0, 0, 0, 9, 9, 0, 9, 0, 0, 0],
    }
    full = {"frames": 100, "frozen_frames": 100, "drift_frames": 100}
    windows = {n: Window(**full, **{k: v[n] for k, v in columns.items()}) for n in range(10)}
    windows[10] = Window(frames=2, wrong=2)
    events = [
        {"event": "wipe", "at": 35, "every": 35, "sensors": ["a"]},
        {"event": "swap", "at": 10, "every": None, "sensors": ["b"]},
    ]
    simulation = {"duration": 101, "window": 10, "error_limit": 25, "drift_limit": 0.05}
    results = assess({"a": Timeline(length=10, windows=windows)}, simulation | {"events": events})
    assert results["sensors"] == [
        {
            "sensor": "a",
            "time_to_limit": 20,
            "worst_window": {"start": 70, "error": 90},
            "frozen_time_to_limit": 10,
            "frozen_worst_window": {"start": 30, "error": 80},
            "recoveries": [
                {"event": "wipe", "at": 35, "time": 15, "frozen_time": 5},
                {"event": "wipe", "at": 70, "time": None, "frozen_time": 0},
            ],
            "detections": [{"start": 20, "delay": 10}, {"start": 80, "delay": None}],
            "false_alarms": 1,
            "clean_windows": 6,
        }
    ]


def test_windows_follow_the_frames_time_through_corrections():
    join, offsets = Join(1000), iter(range(100))

    def feed(topic, record):
        join.feed(topic, Incoming(0, next(offsets), b"a", record.pack(), 0))

    for number, hours in enumerate([0, 0.5, 1, 9, 9.5]):
        feed(Topic.LABELS, Label(id=str(number), truth=number % 2, window=HOUR))
        facts = {"label": 0, "confidence": 1.0, "frozen_label": None, "model_version": 0}
        feed(
            Topic.PREDICTIONS,
            Prediction(id=str(number), sensor="a", time=int(hours * HOUR), **facts),
        )
    feed(Topic.LABELS, Label(id="2", truth=5, late=True))
    windows = join.totals.timelines["a"].windows
    assert {n: (w.frames, w.wrong) for n, w in windows.items()} == {0: (2, 1), 1: (1, 1), 9: (2, 1)}
    assert list(join.totals.series[0].windows) == [0, 1, 9]
    assert "reliability" not in summarise([join.totals], {})


def test_the_command_reports_and_gates(tmp_path):
    given = {**MODEL, "method": "bn", "data": "sample", "scenario": write(tmp_path, FOULING)}
    result = cli("run", **given, out=tmp_path, fail_above="5%")
    results = json.loads((tmp_path / "results.json").read_text())
    assert result.returncode == 1
    assert f"{results['error']:.2f}% is above --fail-above 5" in result.stderr
    assert all(words in result.stdout for words in ("first over 25%", "wipe", "False alarms"))
    dusty, sound = results["reliability"]["sensors"]
    assert (dusty["frozen_time_to_limit"], sound["frozen_time_to_limit"]) == (2 * DAY, None)
    assert dusty["recoveries"][0]["frozen_time"] == 0
    assert dusty["detections"] == [{"start": 2 * DAY, "delay": 0}]
    rows = [r for r in read_csv(tmp_path) if r["sensor"] == "a"]
    worst = max(sum(r["label"] != r["truth"] for r in rows[n : n + 48]) for n in range(0, 240, 48))
    assert dusty["worst_window"]["error"] == pytest.approx(100 * worst / 48)
    assert cli("run", **given, out=tmp_path, fail_above=results["error"]).returncode == 0


def test_speed_paces_simulated_time(tmp_path, monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(replay, "time", clock := Clock())
    given = {"data": "sample", "scenario": write(tmp_path, "sensors = 2"), "from_": "8d"}
    run(RunSettings(**MODEL, **given, method="source", speed="3600x", out=tmp_path))
    assert clock.now == pytest.approx(48, abs=1)
    with pytest.raises(UsageError, match="both set the pace"):
        ProduceSettings(**given, name="x", speed=2, rate=2)


def outcome(folder):
    results = json.loads((folder / "results.json").read_text())
    final = DirectoryStore(folder / FOLDER).readable_manifests()[0]
    return read_csv(folder), results | {"frames_per_second": 0}, final.sensors


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_a_stopped_run_resumes_without_a_gap_or_a_repeat(mode, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "_MARK_SECONDS", 0)
    monkeypatch.setattr(running, "_MARK_SHARE", 1e9)
    monkeypatch.setattr(running, "_WATCH_SECONDS", -1)
    given = {**MODEL, "mode": mode, "data": "sample", "scenario": write(tmp_path, FOULING)}
    run(RunSettings(**given, out=tmp_path / "whole"))
    settings, seen = RunSettings(**given, out=tmp_path / "out"), []

    def stop(results):
        seen.append(results["frames"])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(settings, stop)
    with monkeypatch.context() as patch:  # after the snapshot and the rows, and before the mark
        patch.setattr(running.Unfinished, "save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(settings)
    assert not (settings.out / "results.json").exists()
    run(settings, lambda results: seen.append(results["frames"]))
    assert len(seen) == 3
    assert seen == sorted(set(seen))
    assert outcome(settings.out) == outcome(tmp_path / "whole")
    assert len([*settings.out.iterdir()]) == 4


def test_a_killed_run_resumes(tmp_path):
    given = {
        **MODEL,
        "data": "sample",
        "scenario": write(tmp_path, FOULING),
        "out": tmp_path / "out",
    }
    command = [sys.executable, "-m", "stream_tta", "run", *arguments(given), "--speed", "20000"]
    with subprocess.Popen(command) as process:
        while not [*tmp_path.glob("out/.*/mark")]:
            assert process.poll() is None
            time.sleep(0.1)
        with pytest.raises(UsageError, match="The same run is going on"):
            run(RunSettings(**given))
        process.kill()
    seen = []
    run(RunSettings(**given), lambda results: seen.append(results["frames"]))
    run(RunSettings(**given | {"out": tmp_path / "whole"}), lambda r: seen.append(-r["frames"]))
    assert seen[0] > -max(frames for frames in seen if frames < 0)
    assert outcome(tmp_path / "out") == outcome(tmp_path / "whole")


def test_methods_are_compared_on_a_scenario_file(tmp_path):
    given = {**MODEL, "data": "sample", "scenario": write(tmp_path, FOULING), "from_": "7d"}
    compare(CompareSettings(**given, methods="source,bn", seeds="1,2", out=tmp_path))
    assert (tmp_path / "table.csv").read_text().startswith("method,clean,dust,mean,")
    write(tmp_path, FOULING.replace("[5]", "[4]"))
    with pytest.raises(UsageError, match="scenario_hash"):
        compare(CompareSettings(**given, methods="bn", seeds="1", out=tmp_path))


def test_through_kafka_it_equals_run(pipeline, tmp_path):
    stream = {"data": "sample", "scenario": write(tmp_path, FOULING), "from_": "1d"}
    pipeline.start("evaluator")
    worker = pipeline.start("worker", **MODEL)
    pipeline.produce(**stream)
    expected = run(RunSettings(**stream, **MODEL, out=tmp_path / "run"))
    assert expected["frames"] < expected["manifest"]["total_frames"]
    pipeline.wait_for_scored(expected["frames"])
    pipeline.stop(worker)
    assert answers(pipeline.read("predictions")) == answers(read_csv(tmp_path / "run"))
    assert min(prediction["time"] for prediction in pipeline.read("predictions")) == DAY
    assert_same_results(pipeline.status(), expected)
    assert cli("status", **pipeline.servers, fail_above=1).returncode == 1
