"""The Python API with no transport, and what it shares with `run`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from adapting import CLEAN, adapter, feed
from harness import TINY, answers, read_csv
from stream_tta import Adapter, ModelSettings, RunSettings, UsageError, run
from stream_tta.adaptation.live.memory import Memory
from stream_tta.methods.tent import Tent
from stream_tta.models.threads import Deputy
from stream_tta.scenarios.stream import Stream

IMAGE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_it_answers_as_run_does_and_takes_over_where_a_run_ends(mode, tmp_path):
    settings = RunSettings(
        bundle=TINY, data="sample", per_segment=3, batch_size=12, mode=mode, out=tmp_path
    )
    run(settings)
    model, ours = Adapter(settings), []
    for shot in (shot for group in Stream(settings).play() for shot in group):
        ours += model.feed(shot.pixels, f"sensor-0/{shot.position}", 100 * shot.position)
        ours += model.flush() if shot.ends_segment else []
    assert answers(p.model_dump() for p in ours) == answers(read_csv(tmp_path))
    heir = Adapter(settings)
    heir.restore(tmp_path)
    assert heir.feed(IMAGE, "x", 0) + heir.flush() == model.feed(IMAGE, "x", 0) + model.flush()


def test_shadow_publishes_the_frozen_answer_and_scores_the_adapted_one(tmp_path):
    small = {"bundle": TINY, "data": "sample", "per_segment": 20, "method": "bn"}
    plain, frozen, shadow = (
        run(RunSettings(**small | changes, out=tmp_path / name))
        for name, changes in (("p", {}), ("f", {"method": "source"}), ("s", {"shadow": True}))
    )
    assert shadow["error"] == plain["error"] != frozen["error"] == shadow["frozen_error"]
    rows = read_csv(tmp_path / "s")
    assert answers(rows) == answers(read_csv(tmp_path / "f"))
    assert [r["shadow_label"] for r in rows] == [r["label"] for r in read_csv(tmp_path / "p")]
    with pytest.raises(UsageError, match="--no-frozen"):
        ModelSettings(bundle=TINY, shadow=True, frozen=False)


def test_what_cannot_be_used_is_named_and_changes_nothing(tmp_path):
    model = Adapter(ModelSettings(bundle=TINY, mode="batch", batch_size=2))
    model.feed(IMAGE)
    model.save(tmp_path / "state")
    for image in (IMAGE * 1.0 + 2, IMAGE.reshape(-1), b"junk", tmp_path / "absent.png", None):
        with pytest.raises(UsageError, match="Cannot use the image"):
            model.feed(image)
    with pytest.raises(UsageError, match="no saved state"):
        model.restore(tmp_path)
    with pytest.raises(UsageError, match=r"--mode batch \(not live\)"):
        Adapter(ModelSettings(bundle=TINY, batch_size=2, mode="live")).restore(tmp_path / "state")
    with pytest.raises(UsageError, match="holds the state of 'sensor-0'"):
        Adapter(ModelSettings(bundle=TINY), "other").save(tmp_path / "state")
    next(tmp_path.glob("state/*/chunks/*")).write_bytes(b"rot")
    with pytest.raises(UsageError, match="damaged"):
        model.restore(tmp_path / "state")
    assert [p.id for p in model.feed(IMAGE)] == ["0", "1"]


def test_it_computes_on_its_own_threads_and_leaves_the_callers_alone(eager, monkeypatch, tmp_path):
    def counts():
        with ThreadPoolExecutor(1) as newcomer:
            return torch.get_num_threads(), newcomer.submit(torch.get_num_threads).result()

    used, step, before = set(), Tent.step, counts()
    monkeypatch.setattr(Tent, "step", lambda *a: used.add(torch.get_num_threads()) or step(*a))
    monkeypatch.setattr(Memory, "balanced", True)
    for mode in ("live", "batch"):
        given = {"bundle": TINY, "mode": mode, "method": "tent", "batch_size": 4, "threads": 2}
        with torch.no_grad():
            assert feed(adapter(**given), CLEAN[:12])[-1].state == "adapting"
        assert (used, counts()) == ({2}, before)
        used.clear()
    run(RunSettings(**given, data="sample", per_segment=1, out=tmp_path))
    assert (used, counts()) == ({2}, before)


def test_a_method_may_fork_in_the_background():
    def fork():
        if not (child := os.fork()):
            os._exit(7)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    deputy = Deputy()
    assert [job.result(30) for job in [deputy.submit(fork) for _ in range(2)]] == [7, 7]


def test_it_works_in_a_forked_child_and_at_exit(tmp_path):
    """Both come while the sensor is tracking and learning in the background."""
    model = {"bundle": "sample", "method": "tent", "batch_size": 32, "threads": 1}
    program = f"""
import atexit, os, signal, stream_tta
from stream_tta.adaptation import factory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE
from stream_tta.data import open_data
factory.POLICY = LEARN_AT_ONCE
frames = map(open_data("sample").read, range(0, 1000, 7))
camera = stream_tta.Adapter(stream_tta.ModelSettings(**{model!r}))
def updates(count):
    return [camera.feed(next(frames)) for _ in range(count)][-1][0].model_version
before = updates(68)
if not os.fork():
    signal.alarm(60)
    os._exit(updates(40))
assert os.waitstatus_to_exitcode(os.wait()[1]) == updates(40) > before
atexit.register(camera.save, {str(tmp_path)!r})
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    Adapter(ModelSettings(**model)).restore(tmp_path)
