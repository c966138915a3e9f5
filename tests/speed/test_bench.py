import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import processes
from harness import ROOT, TINY, assert_refused, cli
from stream_tta.commands.bench import BenchSettings, bench
from stream_tta.methods.dplot import Dplot
from stream_tta.reporting.speed import fleet_report, speed_report
from stream_tta.speed import contestants, fleet, frozen
from stream_tta.speed.baseline import PlainDplot
from stream_tta.speed.costs import costs_of
from stream_tta.speed.limit import operations_per_frame


def test_the_baseline_takes_the_same_steps(bundle64, batches):
    ours, plain = Dplot(bundle64), PlainDplot(bundle64)
    for batch in batches:
        torch.testing.assert_close(plain.step(batch.double()), ours.step(batch.double()))
    for name in ("student", "teacher"):
        torch.testing.assert_close(*(getattr(m, name).state_dict() for m in (ours, plain)))


def test_the_limit_counts_a_steps_arithmetic(bundle):
    """A ResNet-8's products, by hand, for two views of 8 pixels."""
    stem, head = 8 * 8 * 27 * 16, 640
    blocks = np.array([2, 1.5, 1.5]) * 8 * 8 * 9 * 16 * 16
    selected = [block.selected for block in bundle.manifest.blocks]
    forward = stem + blocks.sum() + head
    first_data = blocks.sum() + head - blocks[0] / 2
    expected = 4 * (4 * forward - stem + first_data + blocks[selected].sum())
    assert selected[0]
    assert operations_per_frame(bundle) == expected


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_bench_reports_ratios_of_what_it_timed(mode, full, monkeypatch):
    given = {"bundle": TINY, "batch_size": 4, "rounds": 1, "sensor_rate": 2, "mode": mode}
    if full:
        result = cli("bench", "--json", **given)
        assert result.returncode == 0, result.stderr
        found = json.loads(result.stdout)
    else:  # with no processes to start, and no long product to time
        monkeypatch.setattr(contestants, "ProcessPoolExecutor", lambda n, _: ThreadPoolExecutor(n))
        monkeypatch.setattr(contestants, "matrix_rate", lambda *_, **__: 1e11)
        for module in (fleet, frozen):
            monkeypatch.setattr(module, "LEAST_SECONDS", 0.05)
        found = bench(BenchSettings(**given))
    assert found["speedup"] == pytest.approx(found["baseline_seconds"] / found["step_seconds"])
    assert found["fraction_of_limit"] == found["limit_seconds"] / found["step_seconds"] > 0
    assert found["sensors"] == found["frames_per_second"] // 2
    own = "updates" if mode == "batch" else "frozen_frames_per_second"
    assert min(found[key] for key in (own, "peak_bytes", "baseline_peak_bytes")) > 0
    live = found["frames_per_second"] if mode == "live" else None
    assert found.get("live_frames_per_second") == live
    assert ("frozen model alone" in str(speed_report(found).renderables)) == (mode == "live")
    assert f"{found['speedup']:.2f} times" in str(speed_report(found).renderables)


def test_a_fleet_is_held_at_each_level_and_takes_the_memory_that_prepare_reckons(
    bundle, monkeypatch
):
    def note(own, arrived, batch):
        seen.append(batch.answers[0].level)
        take(own, arrived, batch)

    seen, take = [], fleet.Fleet._take
    monkeypatch.setattr(fleet.Fleet, "_take", note)
    for module in (fleet, frozen):
        monkeypatch.setattr(module, "LEAST_SECONDS", 0.02)
    found = bench(
        BenchSettings(bundle=TINY, sensors=2, sensor_rate=20, batch_size=32, engine="torch")
    )
    assert list(dict.fromkeys(seen)) == [one["level"] for one in found["levels"]]
    assert [one["updates"] > 0 for one in found["levels"]] == [False, False, True]
    for one, cost in zip(found["levels"], costs_of(bundle), strict=True):
        assert one["state_bytes"] == pytest.approx(cost.state_bytes, rel=0.3)
        assert (one["p50_ms"] is not None) == (one["frames_per_second"] > 40)
    assert "in batches of 2" in str(fleet_report(found).renderables)


def test_bench_names_a_mistake():
    assert_refused(cli("bench", bundle="gone"), "No bundle at gone")
    assert_refused(cli("bench", bundle=TINY, sensors=2, mode="batch"), "--mode live")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_the_gpu_check_fails_without_a_gpu(tmp_path):
    command, log = [sys.executable, "-m", "benchmarks.gpu_check"], tmp_path / "log"
    assert processes.start(command, log, log, ROOT).wait(90) == 1
    assert "sees no cuda" in log.read_text()
