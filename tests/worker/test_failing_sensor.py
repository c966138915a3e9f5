"""One sensor's method raises. The frozen model answers for it, and no other sensor notices."""

import numpy as np
import pytest
import torch

from adapting import CLEAN, TRUTHS, adapter, feed, state
from harness import TINY
from in_memory import MemoryPipeline, frame
from own_methods import Allergic, Jitter, poisoned
from stream_tta import CompareSettings, RunSettings, UsageError, compare, run
from stream_tta.adaptation.live.memory import Memory
from stream_tta.models.classifier import Classifier
from stream_tta.transport.records import Command

pytestmark = pytest.mark.usefixtures("no_pauses")
ALLERGIC = {"method": "python:own_methods:Allergic"}
JITTER = {"bundle": TINY, "mode": "batch", "batch_size": 2, "method": "python:own_methods:Jitter"}


@pytest.fixture(autouse=True)
def learning_at_once(monkeypatch):
    monkeypatch.setattr(Memory, "balanced", True)


def play(memory, poison, ending=None, **model):
    for start in range(0, 24, 3):
        for number in range(start, start + 3):
            image = poisoned(CLEAN[number]) if poison and 4 <= number < 12 else CLEAN[number]
            memory.send(frame(image), key=b"bad")
            memory.send(frame(CLEAN[number]), key=b"good")
        memory.play(crash=ending == "killed" and start < 21, **model) if ending else None
    memory.play(**model)
    predictions = memory.read("predictions")
    return [[p for p in predictions if p["sensor"] == name] for name in ("bad", "good")]


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_it_is_set_aside_once_and_alike_in_any_replay(mode, tmp_path):
    model, memory = ALLERGIC | {"mode": mode}, MemoryPipeline(tmp_path / "whole")
    bad, good = play(memory, True, **model)
    assert good == play(MemoryPipeline(tmp_path / "calm"), False, **model)[1]
    aside = [p for p in bad if p["state"] == "set_aside"]
    assert aside == bad[-len(aside) :] != bad
    assert len(bad) == 24
    assert all(p["label"] == p["frozen_label"] for p in aside)
    (event,) = [one for one in memory.read("events") if one["event"] == "set_aside"]
    assert (event["sensor"], "KeyError: 'magenta'" in event["message"]) == ("bad", True)
    for ending in ("stopped", "killed"):
        again = MemoryPipeline(tmp_path / ending)
        assert play(again, True, ending, **model) == [bad, good]
        assert (again.read("events"), again.models()) == (memory.read("events"), memory.models())


@pytest.mark.parametrize("action", ["reset", "resume", "rollback"])
def test_a_command_lets_it_adapt_again(action, tmp_path):
    memory, sound = MemoryPipeline(tmp_path), list(map(frame, CLEAN[:4]))
    memory.play(*[frame(poisoned(CLEAN[0]))] * 4, *sound, frozen=False, **ALLERGIC)
    memory.play(Command(action=action).pack(), *sound, frozen=False, **ALLERGIC)
    states = [p["state"] for p in memory.read("predictions")[::4]]
    assert states == ["set_aside", "set_aside", "adapting"]


def test_its_window_starts_anew_whether_or_not_the_worker_has(tmp_path):
    model, given = ALLERGIC | {"window": 4}, [frame(poisoned(CLEAN[0]))] * 5
    rest = [Command(action="reset").pack(), *map(frame, CLEAN[:6])]
    whole, parted = MemoryPipeline(tmp_path / "whole"), MemoryPipeline(tmp_path / "parted")
    whole.play(*given, *rest, **model)
    parted.play(*given, **model)
    parted.play(*rest, **model)
    assert whole.events() == ["set_aside", "reset"]
    assert parted.read("predictions") == whole.read("predictions")


def test_a_run_scores_it_as_the_frozen_model_and_a_comparison_stops(tmp_path, monkeypatch):
    given = JITTER | {"data": "sample", "per_segment": 1}
    np.savez(clean := tmp_path / "clean.npz", images=CLEAN[:8], labels=TRUTHS[:8])
    shared = {name: value for name, value in given.items() if name != "method"}
    comparison = CompareSettings(**shared, methods=[given["method"]], out=tmp_path / "all")
    with monkeypatch.context() as patch:
        patch.setattr(Jitter, "step", lambda *_: 1 / 0)
        results = run(RunSettings(**given, clean=str(clean), out=tmp_path / "one"))
        assert results["clean_accuracy"] == results["frozen_clean_accuracy"]
        with pytest.raises(UsageError, match="Jitter has failed"):
            compare(comparison)
    compare(comparison)
    (repeated,) = tmp_path.glob("all/*/seed-0/results.json")
    assert "set_aside" not in repeated.read_text()


@pytest.mark.parametrize(
    "answer", [lambda images: None, lambda images: torch.zeros(1, 10)], ids=["none", "one row"]
)
def test_a_wrong_answer_is_a_failure_too(answer, monkeypatch, caplog):
    monkeypatch.setattr(Jitter, "step", lambda _, images: answer(images))
    assert [p.state for p in feed(adapter(**JITTER), CLEAN[:2])] == ["set_aside"] * 2
    assert "Traceback" in caplog.text


def test_a_frame_on_which_the_frozen_model_raises_gets_even_odds(monkeypatch):
    model = adapter(**JITTER)
    monkeypatch.setattr(Classifier, "forward", lambda *_: 1 / 0)
    assert {(p.state, round(p.confidence, 3)) for p in feed(model, CLEAN[:2])} == {
        ("set_aside", 0.1)
    }


def test_a_state_that_cannot_be_loaded_is_kept_until_it_can(tmp_path, monkeypatch):
    first, second = adapter(**JITTER), adapter(**JITTER)
    feed(first, CLEAN[:4])
    first.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Jitter, "load_state_dict", lambda *_: 1 / 0)
        second.restore(tmp_path)
        assert feed(second, CLEAN[:2])[0].state == "set_aside"
    second.resume()
    assert state(second, "method") == state(first, "method") != {}


def test_a_full_gpu_is_no_sensors_fault(monkeypatch):
    def step(*_):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate")

    monkeypatch.setattr(Allergic, "step", step)
    with pytest.raises(UsageError, match="out of memory"):
        feed(adapter(**JITTER | ALLERGIC), CLEAN[:2])
