"""Runs of a scenario file."""

import json
import sys
import time

import pytest

import processes
from harness import TINY, answers, arguments, assert_same_results, cli, read_csv
from simulating import DAY, effect, write
from stream_tta import CompareSettings, ProduceSettings, RunSettings, UsageError, compare, run
from stream_tta.experiments import trial
from stream_tta.producer import records
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore

FOULING = (
    'sensors = ["a", "b"]\nwindow = "2d"\n'
    + effect("dust", '{ curve = "steps", times = ["2d"], values = [5] }', 'sensors = "a"')
    + effect("dropped_frames", 1, 'sensors = "b"\nfade_in = ["9d", "9d"]')
    + '[[events]]\nevent = "wipe"\nat = "8d"\nsensors = "a"'
)

MODEL = {"bundle": TINY, "batch_size": 16, "method": "tent"}


def test_the_command_reports_and_gates(tmp_path):
    given = {
        **MODEL,
        "bundle": "sample",
        "method": "bn",
        "data": "sample",
        "scenario": write(tmp_path, FOULING),
    }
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

    monkeypatch.setattr(records, "time", clock := Clock())
    given = {"data": "sample", "scenario": write(tmp_path, "sensors = 2"), "from_": "8d"}
    run(RunSettings(**MODEL | {"method": "source"}, **given, speed="3600x", out=tmp_path))
    assert clock.now == pytest.approx(48, abs=1)
    with pytest.raises(UsageError, match="both set the pace"):
        ProduceSettings(**given, name="x", speed=2, rate=2)


def outcome(folder):
    results = json.loads((folder / "results.json").read_text())
    final = DirectoryStore(folder / FOLDER).readable_manifests()[0]
    return read_csv(folder), results | {"frames_per_second": 0}, final.sensors


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_a_stopped_run_resumes_without_a_gap_or_a_repeat(mode, tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "BOOKMARK_SECONDS", 0)
    monkeypatch.setattr(trial, "BOOKMARK_SHARE", 1e9)
    monkeypatch.setattr(trial, "WATCH_SECONDS", -1)
    scenario = write(tmp_path, f"size = 64\n{FOULING}")  # at which 48 frames are made at a time
    given = {**MODEL, "mode": mode, "data": "sample", "scenario": scenario, "from_": "7d"}
    run(RunSettings(**given, out=tmp_path / "whole"))
    settings, seen = RunSettings(**given, out=tmp_path / "out"), []

    def stop(results):
        seen.append(results["frames"])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(settings, stop)
    with monkeypatch.context() as patch:  # after the snapshot and the rows, and before the mark
        patch.setattr(trial.Unfinished, "save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(settings)
    assert not (settings.out / "results.json").exists()
    run(settings, lambda results: seen.append(results["frames"]))
    assert len(seen) == 3
    assert seen == sorted(set(seen))
    assert outcome(settings.out) == outcome(tmp_path / "whole")
    assert len([*settings.out.iterdir()]) == 4


HASTY = """
from stream_tta import cli
from stream_tta.experiments import trial
trial.BOOKMARK_SECONDS = 1
cli.main()
"""


def test_a_killed_run_resumes(tmp_path):
    given = {
        **MODEL,
        "data": "sample",
        "scenario": write(tmp_path, FOULING),
        "out": tmp_path / "out",
    }
    (program := tmp_path / "hasty.py").write_text(HASTY)
    command = [sys.executable, program, "run", *arguments(given), "--speed", "100000"]
    process = processes.start(command, log := tmp_path / "log", log)
    while not [*tmp_path.glob("out/.*/mark")]:
        assert process.poll() is None, log.read_text()
        time.sleep(0.02)
    with pytest.raises(UsageError, match="The same run is going on"):
        run(RunSettings(**given))
    process.kill()
    process.wait()
    seen = []
    run(RunSettings(**given), lambda results: seen.append(results["frames"]))
    run(RunSettings(**given | {"out": tmp_path / "whole"}), lambda r: seen.append(-r["frames"]))
    assert seen[0] > -max(frames for frames in seen if frames < 0)
    assert outcome(tmp_path / "out") == outcome(tmp_path / "whole")


def test_methods_are_compared_on_a_scenario_file(tmp_path):
    given = {**MODEL, "data": "sample", "scenario": write(tmp_path, FOULING), "from_": "7d"}
    del given["method"]
    compare(CompareSettings(**given, methods="source,bn", seeds="1,2", out=tmp_path))
    assert (tmp_path / "table.csv").read_text().startswith("method,clean,dust,mean,")
    write(tmp_path, FOULING.replace("[5]", "[4]"))
    with pytest.raises(UsageError, match="scenario_hash"):
        compare(CompareSettings(**given, methods="bn", seeds="1", out=tmp_path))


def test_through_kafka_it_equals_run(pipeline, tmp_path):
    stream = {"data": "sample", "scenario": write(tmp_path, FOULING), "from_": "1d"}
    pipeline.start("evaluator")
    worker = pipeline.start("worker", **MODEL, mode=None)
    pipeline.produce(**stream)
    expected = run(RunSettings(**stream, **MODEL, out=tmp_path / "run"))
    assert expected["frames"] < expected["manifest"]["total_frames"]
    pipeline.wait_for_scored(expected["frames"])
    pipeline.wait(lambda: "reliability" in pipeline.status())  # which another partition brings
    pipeline.stop(worker)
    assert answers(pipeline.read("predictions")) == answers(read_csv(tmp_path / "run"))
    assert min(prediction["time"] for prediction in pipeline.read("predictions")) == DAY
    assert_same_results(pipeline.status(), expected)
    assert cli("status", **pipeline.servers, fail_above=1).returncode == 1
