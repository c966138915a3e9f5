"""The CUDA path, on a pretend GPU, and faults planted to show that it would notice."""

import re

import numpy as np
import pytest
import torch

from adapting import CLEAN, TRUTHS, adapter, feed, state
from harness import TINY
from pretend_gpu import pretend_gpu
from stream_tta import PrepareSettings, RunSettings, prepare, run
from stream_tta.adaptation.live.memory import Memory
from stream_tta.methods import METHODS, augmentation, cotta
from stream_tta.methods import state as method_state
from stream_tta.methods.dplot import Dplot
from stream_tta.methods.tent import Tent
from stream_tta.models.bundle import load_bundle
from stream_tta.models.devices import select_device

BATCH, LIVE = ({"bundle": TINY, "mode": mode, "batch_size": 4} for mode in ("batch", "live"))

KINDS = ("source", "bn", "tent", "dplot")


@pytest.fixture(autouse=True)
def little_work(monkeypatch, eager, policy):
    monkeypatch.setattr(Memory, "balanced", True)  # so that the first few frames are learned from
    policy(least_health=-np.inf)
    monkeypatch.setattr(augmentation, "VIEWS", 1)


def journey(folder, device, frames=9, **settings):
    """A sensor learns, is saved and restored, and learns on. Returns its answers and its state."""
    first, second = (adapter(device=device, **settings) for _ in range(2))
    answers = feed(first, CLEAN[: frames - 5])
    first.save(folder)
    second.restore(folder)
    answers += feed(second, CLEAN[frames - 5 : frames], frames - 5)
    final = state(second, "")
    second.rollback()
    return answers, final


def assert_same_on_the_gpu(folder, **settings):
    wanted = journey(folder, "cpu", **settings | {"engine": "torch"})
    settings = {"precision": "float32"} | settings
    with pretend_gpu() as gpu:
        found = journey(folder, "cuda", **settings)
    assert found == wanted
    assert "set_aside" not in [answer.state for answer in found[0]]
    assert gpu.waits, "nothing was on the device"
    return found[0]


@pytest.mark.parametrize(
    ("method", "protocol"),
    [
        pytest.param(method, protocol, id=f"{method}-{protocol['mode']}", marks=marks)
        for method in METHODS
        # Live mode's own code is the same whatever the method, but for its number of networks.
        for protocol, marks in ((BATCH, []), (LIVE, [] if method in KINDS else pytest.mark.full))
    ],
)
def test_every_method_answers_and_resumes_as_on_the_cpu(method, protocol, tmp_path):
    frames = 45 if protocol is LIVE and method == "bn" else 9  # enough to track statistics
    answers = assert_same_on_the_gpu(tmp_path, method=method, frames=frames, **protocol)
    assert (answers[-1].model_version > 0) >= METHODS[method].learns


@pytest.mark.parametrize(
    "settings",
    [
        BATCH | {"window": 4},
        BATCH | {"precision": "bf16"},
        LIVE | {"engine": "torch", "frames": 45},
    ],
    ids=["window", "bf16", "no graphs"],
)
def test_the_other_paths_do_too(settings, tmp_path):
    assert_same_on_the_gpu(tmp_path, **settings)


def test_a_bundle_is_prepared_and_run_there(tmp_path):
    data = tmp_path / "few.npz"
    np.savez(data, images=CLEAN[:16], labels=TRUTHS[:16])
    given = {"source": str(data), "batch_size": 8, "warmup_samples": 8, "rechecks": 0}

    def error(device):
        out = prepare(
            PrepareSettings(
                model="sample", input_size=8, **given, device=device, out=tmp_path / device
            )
        )
        small = {"data": str(data), "clean": str(data), "per_segment": 1, "method": "bn"}
        results = run(RunSettings(bundle=str(out), **small, device=device, out=tmp_path / "run"))
        return [results["manifest"]["bundle_fingerprint"], results["clean_accuracy"]]

    wanted = error("cpu")
    with pretend_gpu():
        assert error("cuda") == wanted


def waits_in_a_step():
    with pretend_gpu() as gpu:
        method = Dplot(load_bundle(TINY, device := select_device("cuda")))
        method.step(images := torch.rand(4, 3, 8, 8, device=device))
        gpu.waits.clear()
        method.step(images)
    return gpu.waits


def test_dplots_step_never_makes_the_host_wait_and_one_that_did_would_show(monkeypatch):
    assert waits_in_a_step() == []
    step = Dplot.step
    monkeypatch.setattr(Dplot, "step", lambda self, x: step(self, x) if x.max() > 0 else None)
    assert waits_in_a_step() == ["__bool__"]


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda x: x + torch.zeros(x.shape), "mixes devices"),
        (lambda x: torch.stack([x.sum(), torch.tensor(0.0)]), "mixes devices"),
        (lambda x: torch.zeros(()).add_(x.sum()), "mixes devices"),
        (lambda x: x.numpy(), "NumPy"),
        (lambda x: torch.arange(10)[x.argmax(1)], "indexed by one on the GPU"),
    ],
)
def test_a_planted_mix_of_devices_is_caught(mistake, complaint, tmp_path, monkeypatch, caplog):
    step = Tent.step
    monkeypatch.setattr(Tent, "step", lambda *a: [logits := step(*a), mistake(logits)][0])
    assert feed(adapter(method="tent", **BATCH), CLEAN[:4])[0].state == "adapting"  # on the CPU
    with pretend_gpu():
        journey(tmp_path, "cuda", method="tent", **LIVE)  # whose step is on another thread
    assert re.search(f"DeviceError: .*{complaint}", caplog.text)


def test_a_planted_generator_of_the_cpu_is_caught(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cotta, "on_device", lambda generator, _: generator)
    with pretend_gpu():
        journey(tmp_path, "cuda", method="cotta", **BATCH)
    assert "another device's generator" in caplog.text


def test_planted_moments_in_the_wrong_layout_are_caught(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(method_state, "laid_out_like", lambda like, t: t.to(like).contiguous())
    with pretend_gpu():
        journey(tmp_path, "cuda", **BATCH)
    assert "laid out differently" in caplog.text
