"""What is done for speed changes no answer that it should not. benchmarks/ has the timings."""

import io
import json
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from harness import ROOT, assert_refused, cli
from stream_tta import Adapter, ModelSettings, UsageError
from stream_tta.dashboard.speed import speed_report
from stream_tta.data import open_data
from stream_tta.methods import METHODS
from stream_tta.methods.dplot import Dplot
from stream_tta.models.sharing import unshared
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.speed.baseline import PlainDplot
from stream_tta.speed.limit import operations_per_frame
from stream_tta.transport.log import Commit, Incoming, LogError, Outgoing, Topic
from stream_tta.transport.memory import MemoryLog
from stream_tta.transport.records import Frame, Prediction, unpack
from stream_tta.worker import loop
from stream_tta.worker.decoder import Decoder
from stream_tta.worker.engine import Engine
from stream_tta.worker.guard import finite
from stream_tta.worker.partition import Partition
from stream_tta.worker.recipe import Recipe
from stream_tta.worker.recovery import recover

DATA = open_data("sample")


def adapter(**settings):
    return Adapter(ModelSettings(**{"bundle": "sample", "batch_size": 4} | settings))


def play(one, start, stop):
    return [p for n in range(start, stop) for p in one.feed(DATA.read(n), time=n)]


def test_the_baseline_takes_the_same_steps(bundle64, batches):
    ours, plain = Dplot(bundle64), PlainDplot(bundle64)
    for batch in batches:
        torch.testing.assert_close(plain.step(batch.double()), ours.step(batch.double()))
    for name in ("student", "teacher"):
        torch.testing.assert_close(*(getattr(m, name).state_dict() for m in (ours, plain)))


def test_the_limit_counts_a_steps_arithmetic(bundle):
    """A ResNet-8's products, by hand, for two views."""
    stem, head = 32 * 32 * 27 * 16, 640
    blocks = np.array([2, 1.5, 1.5]) * 32 * 32 * 9 * 16 * 16
    selected = [block.selected for block in bundle.manifest.blocks]
    forward = stem + blocks.sum() + head
    first_data = blocks.sum() + head - blocks[0] / 2
    expected = 4 * (4 * forward - stem + first_data + blocks[selected].sum())
    assert selected[0]
    assert operations_per_frame(bundle) == expected


def test_bench_reports_ratios_of_what_it_timed():
    result = cli("bench", "--json", bundle="sample", batch_size=4, rounds=1, sensor_rate=2)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert found["speedup"] == pytest.approx(found["baseline_seconds"] / found["step_seconds"])
    assert found["fraction_of_limit"] == found["limit_seconds"] / found["step_seconds"] > 0
    assert found["sensors"] == found["frames_per_second"] // 2
    assert min(found[key] for key in ("updates", "peak_bytes", "baseline_peak_bytes")) > 0
    assert f"{found['speedup']:.2f} times" in str(speed_report(found).renderables)


def test_bench_names_a_mistake():
    assert_refused(cli("bench", bundle="gone"), "No bundle at gone")


def test_one_batch_in_n_is_learned_from_and_the_others_take_the_student(bundle):
    every, sparse = adapter(), adapter(adapt_every=3)
    assert play(sparse, 0, 4) == play(every, 0, 4)
    method = every._sensor._mode._method
    wanted = method.student(every._engine.images_of([DATA.read(n) for n in range(4, 8)]))
    skipped = play(sparse, 4, 12)
    assert [p.confidence for p in skipped[:4]] == wanted.softmax(1).amax(1).tolist()
    later = play(sparse, 12, 28)
    assert [p.confidence for p in later[:4]] == [p.confidence for p in play(every, 12, 16)]
    assert [p.model_version for p in (skipped + later)[::4]] == [1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    "protocol", [{}, {"window": 4}, {"mode": "live", "batch_size": 40, "method": "tent"}], ids=str
)
def test_adapt_every_thins_the_updates_and_survives_a_restore(protocol, tmp_path):
    length = 600 if "mode" in protocol else 48
    every, first, second = (adapter(adapt_every=n, **protocol) for n in (1, 3, 3))
    play(first, 0, length // 2 + 5)
    first.save(tmp_path)
    second.restore(tmp_path)
    rest = play(first, length // 2 + 5, length)
    assert play(second, length // 2 + 5, length) == rest
    assert rest[-1].model_version == pytest.approx(
        play(every, 0, length)[-1].model_version / 3, abs=1
    )


def test_a_retuning_stored_without_adapt_every_means_every_batch():
    stored = {"bundle": "b", "method": "m", "mode": "batch", "batch_size": 4, "frozen": True}
    retuned = [[8, [False, False, True, 0, 2]]]
    recipe = Recipe.model_validate_json(json.dumps(stored | {"adapt_every": 5, "retuned": retuned}))
    assert [(r.adapt_every, r.frozen) for r in map(recipe.at, (7, 8))] == [(1, False), (5, True)]


@pytest.mark.parametrize("mode", ["batch", "live"])
@pytest.mark.parametrize("method", ["bn", "tent", "sar", "roid"])
def test_untrained_weights_are_kept_once_and_never_change(method, mode, bundle, tmp_path):
    one = adapter(method=method, mode=mode, batch_size=40)
    play(one, 0, 160)
    one.save(tmp_path)
    one.restore(tmp_path)
    source = one._engine.bundle.model
    own = unshared(one._sensor._mode.state_dict(), source)
    assert [name for name in own if "conv" in name and "checkpoint" not in name] == []
    torch.testing.assert_close(source.state_dict(), bundle.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", sorted(METHODS.keys() - {"source", "cotta"}))
def test_bf16_is_near_float32_and_keeps_a_float32_state(name, bundle, batches):
    exact, fast = (METHODS[name](replace(bundle, bf16=on), None, 0, 8) for on in (False, True))
    wanted, found = exact.step(batches[0]), fast.step(batches[0])
    assert 0 < (found - wanted).abs().max() < 0.1 * wanted.abs().max()
    assert torch.bfloat16 not in {t.dtype for t in (found, *fast.state_dict().values())}


def test_compiled_passes_give_the_same_steps_and_sensors_share_them(bundle64, batches, monkeypatch):
    """The graphs are traced as for a GPU, but not turned into code, which takes minutes."""
    real = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **how: real(f, backend="aot_eager", fullgraph=True, **how)
    )
    graphs, counted = torch._dynamo.utils.counters["stats"], []
    for _ in range(2):
        eager, fast = (Dplot(replace(bundle64, compile=on), None, 0, 8) for on in (False, True))
        for batch in (*batches[:2], batches[2][:3]):
            torch.testing.assert_close(fast.step(batch.double()), eager.step(batch.double()))
        torch.testing.assert_close(fast.state_dict(), eager.state_dict())
        counted.append(graphs["unique_graphs"])
    assert counted[0] == counted[1] > 0


def test_a_step_reads_no_value_back(bundle, batches):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            seen.append(operation)
            return operation(*args, **kwargs or {})

    seen, method = [], Dplot(bundle)
    with Watch():
        method.step(batches[0])
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert len(seen) > 100
    assert [operation for operation in seen if waits & set(operation.tags)] == []


def test_pinned_copies_change_nothing_and_outlast_the_next_step():
    plain, pinned = adapter(), adapter(pinned=True)
    assert play(pinned, 0, 10) == play(plain, 0, 10)
    captured = pinned._sensor.capture()
    play(pinned, 10, 16)
    wanted = plain._sensor.capture().tensors
    torch.testing.assert_close(dict(captured.tensors), wanted, rtol=0, atol=0)


def test_reused_memory_is_not_faulted_in_again():
    program = """
import resource, torch
from stream_tta import Adapter, ModelSettings
def faults():
    for _ in range(12):
        before = resource.getrusage(0).ru_minflt
        torch.ones(2**24)
    return resource.getrusage(0).ru_minflt - before
first = faults()
Adapter(ModelSettings(bundle="sample", reuse_memory=True))
assert faults() < first / 10
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("place", ["start", "step"])
def test_out_of_memory_names_the_setting(place, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(Dplot, place, exhausted)
    with pytest.raises(UsageError, match="Lower --batch-size"):
        play(adapter(), 0, 4)


@given(st.sampled_from([np.nan, np.inf, -np.inf, 3e38]), st.integers(0, 99))
def test_finite_finds_any_one_bad_value(value, place):
    state = {"a": torch.ones(100), "none": torch.empty(0), "count": torch.tensor(1)}
    state["b"] = torch.ones(100).index_fill(0, torch.tensor(place), value)
    assert finite(state) == np.isfinite(value)


def test_frames_decoded_ahead_give_the_same_outputs():
    def jpeg(number):
        pixels = np.random.default_rng(number).integers(0, 256, (150, 200, 3), np.uint8)
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
        return file.getvalue()[: 9000 if number == 5 else None]

    engine = Engine(ModelSettings(bundle="sample", batch_size=4))
    empty = SnapshotManifest(offset=0, settings=engine.recipe.model_dump())
    records = [Incoming(0, n, b"cam", jpeg(n), 0) for n in range(13)]
    one, other = Partition(engine, empty, None), Partition(engine, empty, None)
    ahead = list(Decoder(engine.fit).ahead(records))
    outputs = [output for pair in ahead for output in one.apply(*pair)]
    assert all(reading for _, reading in ahead)
    assert outputs == [output for record in records for output in other.apply(record)]
    assert [output.kind for output in outputs].count("dead-letter") == 1


@pytest.mark.parametrize("failing", [None, 0, 1, 2, 3])
def test_commits_beside_the_step_are_in_order_and_end_at_a_failure(failing, tmp_path, monkeypatch):
    class Log(MemoryLog):
        def commit(self, records, offsets):
            if records:
                threads.append(threading.current_thread())
                if len(threads) - 1 == failing:
                    raise LogError("injected")
            super().commit(records, offsets)

    class Store(DirectoryStore):
        def append(self, answers):
            offered.extend(answer.fields["id"] for answer in answers)

    monkeypatch.setattr(loop, "_COMMIT_RECORDS", 4)
    monkeypatch.setattr(loop, "_COMMIT_SECONDS", 1000)
    threads, offered, log = [], [], Log()
    engine = Engine(ModelSettings(bundle="sample", method="source", batch_size=2))
    with loop.Worker(engine, log, lambda _: Store(tmp_path), snapshot_interval=0) as worker:
        worker.step()
        frames = (Frame(id=str(n), shape=[32, 32, 3], image=bytes(3072)) for n in range(16))
        log.append(Outgoing(Topic.FRAMES, b"cam", frame.pack()) for frame in frames)
        if failing is None:
            worker.step()
        else:
            with pytest.raises(LogError):
                worker.step()
    done = 16 if failing is None else 4 * failing
    answered = [unpack(record.value, Prediction).id for record in log.take(Topic.PREDICTIONS)]
    assert answered == offered == [str(n) for n in range(done)]
    assert log.committed(0).offset == done
    assert Store(tmp_path).readable_manifests()[0].offset == (16 if failing is None else 0)
    assert threads[0] is not threading.current_thread()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_the_gpu_check_fails_without_a_gpu():
    command = [sys.executable, ROOT / "benchmarks/gpu_check.py"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "sees no cuda" in result.stderr) == (1, True)


def test_a_replay_in_another_precision_is_reported(tmp_path):
    adapter().save(tmp_path)
    engine = Engine(ModelSettings(bundle="sample", batch_size=4, precision="bf16"))
    store = DirectoryStore(tmp_path / FOLDER)
    found = [recover(0, engine, store, Commit(at), 0, start_afresh=False).events for at in (0, 4)]
    assert [[event.event for event in events] for events in found] == [[], ["rounding_changed"]]
