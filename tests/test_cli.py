import json
import subprocess
import sys
import time

import pytest

import stream_tta
from harness import assert_refused, cli


def test_demo_needs_no_arguments(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_TTA_PER_SEGMENT", "4")
    result = cli("demo", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    results = json.loads((tmp_path / "runs/demo/results.json").read_text())
    assert (results["frames"], results["manifest"]["method"]) == (60, "dplot")
    assert f"{results['error']:.1f}" in result.stdout
    assert "on the fly" in result.stdout


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("demo --method dplt", "Did you mean 'dplot'"),
        ("demo --scenario gradul", "Did you mean 'gradual'"),
        ("demo --data gone.npz", "No data at gone.npz"),
        ("demo --bundle gone", "stream-tta prepare"),
        ("demo --seed one", "--seed 'one'"),
        ("demo --sead 1", "--seed"),
        ("rnu", "run"),
        ("run --bundle sample --data sample", "--out is required"),
        ("prepare --model cifar-resnet20 --weights gone.pt", "No weights file at gone.pt"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, phrase, tmp_path):
    assert_refused(cli(*command.split(), cwd=tmp_path), phrase)
    assert not list(tmp_path.iterdir())


def test_a_terminated_run_leaves_nothing(tmp_path):
    command = [sys.executable, "-m", "stream_tta", "demo", "--per-segment", "2000"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not list(tmp_path.rglob("manifests")) and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
        assert (process.wait(60), process.stderr.read()) == (1, "Error: Interrupted.\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("names", "absent"),
    [
        ("run, prepare", {"kafka", "aiokafka", "redis", "faust"}),
        ("evaluate, status, produce", {"torch"}),
        ("launch", {"torch", "numpy", "kafka", "redis", "faust"}),
    ],
)
def test_each_role_imports_only_what_it_needs(names, absent):
    program = f"import sys; from stream_tta import {names}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "stream_tta" in loaded
    assert not absent & set(loaded)


@pytest.mark.parametrize(
    ("module", "absent"), [("cli", "pydantic"), ("pipeline.dashboard", "torch")]
)
def test_help_and_the_dashboard_wait_for_no_large_import(module, absent):
    program = f"import sys, stream_tta.{module}; print({absent!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"


def test_every_public_name_exists():
    assert all(callable(getattr(stream_tta, name)) for name in stream_tta.__all__)
