import json
import subprocess
import sys
import time

import pytest

import processes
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
    (work := tmp_path / "work").mkdir()
    process = processes.start(command, log := tmp_path / "log", log, work)
    while not list(work.rglob("manifests")) and process.poll() is None:
        time.sleep(0.05)
    process.terminate()
    assert (process.wait(60), log.read_text()) == (1, "Error: Interrupted.\n")
    assert not list(work.iterdir())


CLIENTS = {"kafka", "aiokafka", "redis", "faust"}


def imports_of(*words, cwd):
    """What the program has imported by the time that it ends, and its status."""
    command = [sys.executable, "-X", "importtime", *words]
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    return {
        line.rpartition("|")[2].strip() for line in result.stderr.splitlines()
    }, result.returncode


@pytest.mark.full  # the import contracts in pyproject.toml say the same, sooner
def test_preparing_and_running_need_no_client(tmp_path):
    program = "import stream_tta as s; s.prepare(s.PrepareSettings(model='sample', out='b'));"
    program += (
        "s.run(s.RunSettings(bundle='b', data='sample', method='bn', per_segment=1, out='r'))"
    )
    loaded, status = imports_of("-c", program, cwd=tmp_path)
    assert (status, "torch" in loaded, loaded & CLIENTS) == (0, True, set())


WITHOUT_A_MODEL = """
import sys
from stream_tta.cli import main
for command in ("evaluate", "status --redis x://", "produce --data sample", "dashboard"):
    sys.argv[1:] = [*command.split(), *"--name x --security-protocol SSL --ssl-cafile gone".split()]
    try:
        main()
    except SystemExit as ending:
        assert ending.code == 2
"""


@pytest.mark.full
def test_the_roles_without_a_model_need_no_torch(tmp_path):
    """Each gets as far as making its client, and then finds no certificate."""
    loaded, status = imports_of("-c", WITHOUT_A_MODEL, cwd=tmp_path)
    assert (status, CLIENTS - loaded, "torch" in loaded) == (0, set(), False)


@pytest.mark.parametrize(
    ("program", "absent"),
    [
        ("import stream_tta.cli", {"pydantic"}),
        ("from stream_tta import launch", {"torch", "numpy", *CLIENTS}),
        (
            "from stream_tta.commands import *; list(map(load_command, COMMANDS))",
            {"torch", *CLIENTS},
        ),
    ],
)
def test_help_and_settings_wait_for_no_large_import(program, absent):
    listing = f"{program}; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", listing], text=True).split())
    assert ("stream_tta" in loaded, absent & loaded) == (True, set())


def test_every_public_name_exists():
    assert all(callable(getattr(stream_tta, name)) for name in stream_tta.__all__)


def test_a_mistake_is_json_too():
    result = cli("evaluate", log_format="json")
    assert result.returncode == 2
    assert json.loads(result.stderr)["message"].startswith("--name is required")
