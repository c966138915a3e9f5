"""What `stream-tta bench` says of a camera at each level, and of DPLOT's step."""

import os

import pytest

from stream_tta import PrepareSettings, prepare
from stream_tta.commands.bench import BenchSettings, bench

CAMERAS = 200


@pytest.fixture
def one_core():
    """The threads that a sensor starts inherit it, so its updates count too."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


@pytest.mark.parametrize(
    ("name", "model", "size"),
    [
        ("ResNet-18, 96 pixels", "resnet18.a1_in1k", 96),
        ("ResNet-50, 224 pixels", "resnet50.tv_in1k", 224),
    ],
)
def test_a_camera_at_each_level(name, model, size, cifar10, tmp_path, one_core, figure, manual):
    given = {"model": f"timm:{model}", "input_size": size, "out": tmp_path / "bundle"}
    images = str(cifar10.parent / "imagenet/val")
    bundle = str(prepare(PrepareSettings(**given)))
    found = bench(BenchSettings(bundle=bundle, data=images, sensors=1, threads=1))
    alone = _short(CAMERAS / found["frozen_frames_per_second"])
    manual("cameras", name, "Without stream-tta", alone, "", "")
    for one in found["levels"]:
        rate = one["frames_per_second"]
        sizes = [_short(CAMERAS * one[key] / 1e9) for key in ("memory_bytes", "state_bytes")]
        assert (one["updates"] > 0) == (one["level"] == "learning")
        figure(f"{name}, {one['level']}, frames a second", rate)
        manual("cameras", "", f"`{one['level']}`", _short(CAMERAS / rate), *sizes)


def test_the_step_against_the_authors(cifar10, tmp_path, figure, manual):
    given = {"model": "cifar-resnet20", "weights": cifar10 / "resnet20.pt", "blocks": "7"}
    bundle = str(prepare(PrepareSettings(**given, out=tmp_path / "bundle")))
    for precision in ("float32", "bf16"):
        found = bench(BenchSettings(bundle=bundle, mode="batch", precision=precision, threads=2))
        assert found["updates"] > 0
        what = f"DPLOT's batch step on ResNet-20 in {precision}, against the authors'"
        figure(what, found["speedup"], at_least=2)
        manual("speed", what, f"{found['speedup']:.1f} times as fast")


def _short(value):
    return f"{value:.{int(value < 10) + int(value < 0.1)}f}"
