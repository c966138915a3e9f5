"""A fleet on the pretend GPU: sensors share passes, and no answer depends on who shared them."""

import gc
import weakref

import numpy as np
import pytest
import torch

import own_networks
from adapting import CLEAN, corrupted
from harness import TINY
from in_memory import MemoryPipeline, factory, frame
from pretend_gpu import pretend_gpu
from stream_tta import Adapter, ModelSettings, ServeSettings, WorkerSettings
from stream_tta.adaptation import runner, step_size
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE, POLICY
from stream_tta.adaptation.runner import Runner
from stream_tta.images import fit
from stream_tta.methods import gpu_trials
from stream_tta.models import threads, twin
from stream_tta.models.acceleration import Acceleration
from stream_tta.models.devices import select_device
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.records import Command

pytestmark = pytest.mark.usefixtures("no_pauses")
ON_GPU = {"mode": "live", "device": "cuda", "precision": "float32"}
FOG = corrupted(CLEAN[:200], "fog", 3)
PARTITIONS = 3


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(Memory, "balanced", True)
    factory.cache_clear()
    with pretend_gpu() as device:
        yield device
    factory.cache_clear()


def records_of(sensor, frames):
    """Each fourth sensor is reset half-way, so commands fall between the steps."""
    values = [frame(FOG[(7 * sensor + n) % len(FOG)], str(n), n) for n in range(frames)]
    if sensor % 4 == 0:
        values.insert(frames // 2, Command(action="reset").pack())
    return [Outgoing(Topic.FRAMES, b"cam-%d" % sensor, one, sensor % PARTITIONS) for one in values]


def played(folder, sensors, frames, seed, **model):
    """Each sensor's predictions and final state. Seed 0 sends all at once, and kills nobody."""
    memory, rng = MemoryPipeline(folder, PARTITIONS), np.random.default_rng(seed)
    queues = [records_of(sensor, frames) for sensor in range(sensors)]
    turns = [n for place in range(frames + 1) for n, own in enumerate(queues) if place < len(own)]
    records = [queues[n].pop(0) for n in (rng.permutation(turns) if seed else turns)]
    while records:
        with memory.worker(crash=bool(seed), **model, **ON_GPU) as worker:
            for _ in range(rng.integers(2, 6)):
                size = rng.choice([1, 9, 3 * sensors]) if seed else len(records)
                memory.topics.append(records[:size])
                del records[:size]
                worker.step()
    memory.play(**model, **ON_GPU)
    answers, states = {}, {}
    for number in range(PARTITIONS):
        states |= memory.open_stores(number)[0].readable_manifests()[0].sensors
        for record in memory.topics.read(Topic.PREDICTIONS, number):
            answers.setdefault(record.key, []).append(record.value)
    assert [len(own) for own in answers.values()] == [frames] * sensors
    return answers, states


@pytest.fixture
def step_sizes(monkeypatch):
    sizes, run = [], Runner.run
    monkeypatch.setattr(Runner, "run", lambda own, rows: sizes.append(len(rows)) or run(own, rows))
    return sizes


@pytest.mark.parametrize(
    ("method", "sensors", "frames"),
    [("bn", 64, 6), ("dplot", 6, 14), pytest.param("dplot", 64, 20, marks=pytest.mark.full)],
)
def test_answers_depend_on_no_order_poll_or_kill(
    method, sensors, frames, gpu, tmp_path, step_sizes
):
    model = {"method": method, "step_size": min(sensors, 32)}
    factory(**model, **ON_GPU)
    step_sizes.clear()
    answers, states = played(tmp_path / "whole", sensors, frames, 0, **model)
    assert max(step_sizes) == model["step_size"], "a step has sensors of several partitions"
    assert played(tmp_path / "shuffled", sensors, frames, 1, **model) == (answers, states)
    last = [own[-1] for own in answers.values()]
    assert all(b"set_aside" not in one for one in last)
    assert method == "bn" or any(b"model_version\x02" in one for one in last)


def leak_between_rows(monkeypatch):
    real = twin._batch_norm
    monkeypatch.setattr(twin, "_batch_norm", lambda x, *a, **k: real(x + x.mean() / 99, *a, **k))


def round_by_the_number_of_frames(monkeypatch):
    """As a GPU would, without the padding."""
    real = runner._padded
    monkeypatch.setattr(runner, "_padded", lambda rows, size: real(rows ^ len(rows) % 2, size))


@pytest.mark.parametrize("plant", [leak_between_rows, round_by_the_number_of_frames])
def test_a_planted_dependence_shows_and_the_trial_at_the_start_removes_it(
    plant, gpu, tmp_path, monkeypatch, caplog
):
    def same(name):
        factory.cache_clear()
        whole, shuffled = (played(tmp_path / f"{name}{n}", 4, 4, n, **model) for n in (0, 1))
        return whole == shuffled

    model = {"method": "bn", "step_size": 4, "engine": "torch"}
    plant(monkeypatch)
    assert same("tried")
    assert "A step has 1 frames and not 4, since a frame's answer would depend" in caplog.text
    monkeypatch.setattr(step_size, "_fault_of", lambda *_: None)
    assert not same("untried")


def test_only_what_serves_a_fleet_pads_its_steps_by_default():
    served = WorkerSettings(name="a", bundle=TINY), ServeSettings(bundle=TINY, state="there")
    assert [one.step_size for one in (*served, ModelSettings(bundle=TINY))] == [32, 32, 1]


def test_a_replay_at_another_step_size_says_so(gpu, tmp_path):
    memory = MemoryPipeline(tmp_path)
    memory.play(frame(FOG[0]), crash=True, method="bn", step_size=2, **ON_GPU)
    memory.play(method="bn", step_size=1, **ON_GPU)
    assert "--step-size 2 (not 1)" in memory.read("events")[-1]["message"]


def cost_of_a_step(gpu, sensors, policy, **settings):
    """Its waits and its operations, once each sensor has reached its level."""
    own = SensorFactory(ModelSettings(bundle=TINY, **ON_GPU, **settings), policy=policy)
    fleet, step, answers = [own.new(str(n)) for n in range(sensors)], own.new_step(), []
    for number in range(2):
        gpu.waits.clear()
        gpu.operations.clear()
        for place, sensor in enumerate(fleet):
            given = Frame("", 0, number, fit(CLEAN[number + place], 8))
            step.add(sensor, [given], own.settings.tuning, answers.append)
        step.run()
    level = {batch.answers[0].level for batch in answers[sensors:]}
    return level, len(gpu.waits), len(gpu.operations)


@pytest.mark.parametrize("engine", ["torch", "cuda-graphs"])
@pytest.mark.parametrize(("policy", "level"), [(POLICY, "frozen"), (LEARN_AT_ONCE, "tracking")])
def test_a_step_waits_once_and_its_operations_do_not_grow_with_its_sensors(
    policy, level, engine, gpu
):
    model = {"method": "bn", "engine": engine, "step_size": 32}
    one, many = (cost_of_a_step(gpu, n, policy, **model) for n in (1, 32))
    assert one == many == ({level}, 1, one[2])


def test_a_planted_pass_for_each_sensor_shows(gpu, monkeypatch):
    run = Runner.run
    monkeypatch.setattr(Runner, "run", lambda own, rows: [run(own, [row])[0] for row in rows])
    one, many = (cost_of_a_step(gpu, n, POLICY, method="source", step_size=4) for n in (1, 4))
    assert many[1:] == (4, 4 * one[2])


def test_sensors_with_weights_of_their_own_share_that_one_wait(gpu):
    settings = ModelSettings(bundle=TINY, batch_size=4, step_size=4, **ON_GPU)
    own = SensorFactory(settings, policy=LEARN_AT_ONCE)
    fleet, step, answers = [own.new(str(n)) for n in range(3)], own.new_step(), []
    for sensor, frames in zip(fleet, (12, 12, 1), strict=True):
        for number in range(frames):
            own.answer(sensor, Frame("", 0, number, FOG[number]))
        sensor.obey("freeze")
    threads._finish_jobs()  # whose waits are not the step's
    gpu.waits.clear()
    for sensor in fleet:
        step.add(sensor, [Frame("", 0, 20, FOG[0][:8, :8])], own.settings.tuning, answers.append)
    step.run()
    assert ([bool(b.answers[0].model_version) for b in answers], gpu.waits) == ([1, 1, 0], ["to"])


def test_a_frame_on_which_the_model_raises_harms_no_other_in_its_step(gpu, monkeypatch):
    settings = ModelSettings(bundle=TINY, method="bn", engine="torch", step_size=4, **ON_GPU)
    own, answers, forward = SensorFactory(settings), [], runner.FrozenPass.forward
    monkeypatch.setattr(
        runner.FrozenPass, "forward", lambda s, x: 1 / 0 if x.max() == 255 else forward(s, x)
    )
    step, dim = own.new_step(), FOG[0][:8, :8] // 2
    for name, pixels in enumerate([dim, dim | 255, dim]):
        step.add(own.new(str(name)), [Frame("", 0, 0, pixels)], own.settings.tuning, answers.append)
    step.run()
    assert [batch.answers[0].state for batch in answers] == ["adapting", "set_aside", "adapting"]


@pytest.mark.parametrize("network", ["transformer", "mobile"])
def test_other_layers_take_statistics_for_each_row(network, eager, caplog):
    def answers(size):
        settings = ModelSettings(bundle="in memory", method="bn", step_size=size, **ON_GPU)
        own = SensorFactory(settings, bundle)
        sensor, frames = own.new("cam"), (Frame("", 0, n, FOG[n]) for n in range(7))
        return np.array([own.answer(sensor, one)[0].probabilities for one in frames])

    given = {"source": list(CLEAN[:24]), "method": "bn", "engine": "torch"}
    bundle = Adapter.from_model(getattr(own_networks, network)(), 32, **given)._factory.bundle
    with pretend_gpu() as gpu:
        bundle.model.to(select_device("cuda"))
        together, alone = answers(2), answers(1)
    np.testing.assert_allclose(together, alone, atol=1e-4)
    assert ("A step has" in caplog.text, "PyTorch answers" in caplog.text) == (False, False)
    assert gpu.asked["flash"] == (network == "transformer",)


def test_a_graph_that_answers_otherwise_is_not_used(gpu, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda _: None)
    described = SensorFactory(ModelSettings(bundle=TINY, step_size=2, **ON_GPU)).describe()
    assert (described["engine"], "cuda-graphs cannot run" in caplog.text) == ("torch", True)


def test_a_model_that_waits_for_the_gpu_begins_no_capture(gpu, monkeypatch, caplog):
    forward = runner.FrozenPass.forward
    monkeypatch.setattr(runner.FrozenPass, "forward", lambda s, x: forward(s, x - int(x.min())))
    monkeypatch.setattr(torch.cuda, "graph", None)
    SensorFactory(ModelSettings(bundle=TINY, step_size=1, **ON_GPU))
    assert "its pass waits for the GPU" in caplog.text


def test_a_graph_keeps_alive_the_module_whose_memory_it_reads(gpu, monkeypatch):
    alive, make = weakref.WeakSet(), runner.FrozenPass.__init__
    monkeypatch.setattr(
        runner.FrozenPass, "__init__", lambda s, *a, **k: make(s, *a, **k) or alive.add(s)
    )
    own = SensorFactory(ModelSettings(bundle=TINY, step_size=1, method="source", **ON_GPU))
    gc.collect()
    assert (own.describe()["engine"], len(alive)) == ("cuda-graphs", 1)


def test_bf16_is_a_gpus_default_unless_it_answers_otherwise(gpu, monkeypatch, caplog):
    def precision(device):
        settings = ModelSettings(bundle=TINY, mode="batch", device=device)
        return SensorFactory(settings).describe()["precision"]

    assert (precision("cpu"), precision("cuda")) == ("float32", "bf16")
    monkeypatch.setattr(Acceleration, "run", lambda own, net, x: net(x) * (1 - 2 * own.bf16))
    assert (precision("cuda"), "bf16 fails" in caplog.text) == ("float32", True)


def test_fused_attention_is_given_up_if_a_step_does_not_repeat(gpu, monkeypatch, caplog):
    own = SensorFactory(ModelSettings(bundle=TINY, mode="batch", method="tent", device="cuda"))
    gpu_trials.try_fused_attention(own.bundle.model, own.new_method)
    assert (gpu.asked["flash"], gpu.asked["determinism"]) == ((True,), (True, ("warn_only", False)))
    monkeypatch.setattr(gpu_trials, "changeable_state", lambda _: {"drawn": torch.rand(1)})
    gpu_trials.try_fused_attention(own.bundle.model, own.new_method)
    assert (gpu.asked["flash"], gpu.asked["determinism"]) == ((False,), (True, ("warn_only", True)))
    assert "does not repeat" in caplog.text
