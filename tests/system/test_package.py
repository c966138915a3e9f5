"""What users install: it holds all that it needs, and works away from the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

from harness import ROOT, arguments


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """It is built from the source package, so that is tested too."""
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_has_every_file_of_the_package_and_its_licences(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    files = (path for path in (ROOT / "stream_tta").rglob("*") if path.is_file())
    ours = {path.relative_to(ROOT).as_posix() for path in files if path.suffix != ".pyc"}
    assert "stream_tta/py.typed" in ours
    assert {name for name in names if ".dist-info/" not in name} == ours
    assert any(name.endswith("licenses/LICENSE") for name in names)


def pytest_generate_tests(metafunc):
    """The git URL installs the last commit, and not the working tree, so it waits for --full."""
    if "source" in metafunc.fixturenames:
        full = metafunc.config.getoption("--full")
        metafunc.parametrize("source", ["wheel", "git"] if full else ["wheel"])


@pytest.mark.lengthens
def test_an_installed_copy_runs_the_demo_and_the_pipeline(
    source, wheel, pipeline, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(home := tmp_path / "venv")
    # The dependencies are gigabytes, so they are borrowed. That leaves the editable install out.
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(home)}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python, program = home / "bin/python", home / "bin/stream-tta"
    target = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    flags = ("--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile")
    call(python, "-m", "pip", "install", *flags, target, cwd=tmp_path)
    found = call(python, "-c", "import stream_tta; print(stream_tta.__file__)", cwd=tmp_path)
    assert found.startswith(str(packages))
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert call(program, "--version") == f"stream-tta {version}\n"

    roles = {
        "worker": pipeline.servers | {"bundle": "sample", "mode": "batch"},
        "evaluate": pipeline.servers,
        "produce": pipeline.on_kafka | {"data": "sample", "per_segment": 4},
    }
    for role, settings in roles.items():
        pipeline.launch(role, [program, role, *arguments(settings)], cwd=tmp_path)
    call(program, "demo", "--per-segment", "4", cwd=tmp_path)
    results = json.loads((tmp_path / "runs/demo/results.json").read_text())
    assert pipeline.wait_for_scored(60)["domains"] == results["domains"]
    assert (tmp_path / "runs/demo/report.html").exists()


def test_no_dependency_is_imported_before_it_is_told_to_send_no_telemetry():
    program = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(watch)
import stream_tta.models.onnx_engine, huggingface_hub.constants
print(huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY)
"""
    bare = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    said = subprocess.check_output([sys.executable, "-c", program], env=bare, text=True)
    assert said.split() == ["1", "True"]
