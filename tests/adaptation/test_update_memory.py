"""An update fits in the memory: whole, in pieces, or not at all. benchmarks/ has the sizes."""

import copy
import re

import pytest
import torch
from torch import nn

import own_networks
from adapting import CLEAN, adapter, corrupted, feed
from harness import TINY
from in_memory import MemoryPipeline, factory, frame
from stream_tta import Adapter
from stream_tta.adaptation import modes
from stream_tta.adaptation.live.memory import Memory
from stream_tta.methods import METHODS, update_memory
from stream_tta.methods.dplot import Dplot
from stream_tta.models import devices
from stream_tta.models.cifar_resnet import CifarResNet
from stream_tta.models.norms import read_statistics, stored_statistics
from stream_tta.models.recomputation import Piece, recomputing

FOG = corrupted(CLEAN[:40], "fog", 3)
LIVE = {"mode": "live", "batch_size": 8}


@pytest.fixture(autouse=True)
def learning_at_once(monkeypatch, eager, no_pauses):
    monkeypatch.setattr(Memory, "balanced", True)
    monkeypatch.setattr(modes, "_LEAST_ROOM", 0)
    monkeypatch.setattr(modes, "keep_freed_memory", lambda **_: None)
    yield
    factory.cache_clear()


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(name, marks=[] if name in ("dplot", "tent") else pytest.mark.full)
        for name, kind in METHODS.items()
        if kind.learns
    ],
)
def test_pieces_of_a_network_with_batchnorm_change_no_answer(method, monkeypatch):
    def answers():
        model = adapter(bundle=TINY, method=method, engine="torch", **LIVE)
        return bool(model._factory.assembly.update.pieces), feed(model, FOG)

    whole = answers()
    monkeypatch.setattr(update_memory, "ROOMY", 0)
    assert (whole[0], answers()) == (False, (True, whole[1]))
    assert whole[1][-1].model_version > 0


@pytest.mark.parametrize("network", [own_networks.mobile, lambda: own_networks.transformer(2)])
def test_other_networks_learn_alike_in_pieces(network, monkeypatch):
    def confidences():
        given = {"source": list(CLEAN[:24]), "engine": "torch", **LIVE}
        answers = feed(Adapter.from_model(copy.deepcopy(module), 32, **given), FOG[:24])
        assert answers[-1].model_version + answers[-1].rollbacks > 0
        return [one.confidence for one in answers]

    module = network()
    whole = confidences()
    monkeypatch.setattr(update_memory, "ROOMY", 0)
    assert confidences() == pytest.approx(whole, abs=1e-4)


def test_a_piece_keeps_only_its_input_and_may_take_a_few_rows_at_a_time():
    def gradient(*pieces):
        kept = []
        noting = torch.autograd.graph.saved_tensors_hooks(
            lambda t: kept.append(t) or t, lambda t: t
        )
        with noting, recomputing(network, pieces):
            loss = network(images).sum()
        return torch.autograd.grad(loss, network[0][0].weight)[0], sum(t.nbytes for t in kept)

    network = nn.Sequential(nn.Sequential(nn.Conv2d(1, 16, 1), nn.GELU(), nn.Conv2d(16, 1, 1)))
    images = torch.rand(7, 1, 8, 8)
    (wanted, whole), (found, kept) = gradient(), gradient(Piece("0", 2))
    torch.testing.assert_close(found, wanted)
    assert kept <= images.nbytes < whole / 30
    assert "forward" not in vars(network[0])


def test_a_piece_runs_again_in_the_mode_of_its_first_run_and_moves_no_statistics():
    def outcome(*pieces):
        own = copy.deepcopy(network)
        with recomputing(own, pieces):
            loss = own(images).square().sum()
            with stored_statistics(own):
                loss += own(images).square().sum()
        return torch.autograd.grad(loss, own[0][0].weight), read_statistics(own)

    network = nn.Sequential(nn.Sequential(nn.Conv2d(1, 4, 1), nn.BatchNorm2d(4), nn.GELU()))
    images = torch.rand(7, 1, 8, 8)
    torch.testing.assert_close(outcome(Piece("0")), outcome())


def test_bf16_is_reckoned_smaller_and_a_hugging_face_block_is_a_piece():
    from transformers import ViTConfig, ViTForImageClassification

    def plan(**given):
        model = Adapter.from_model(network, 32, engine="torch", mode="batch", **given)
        return update_memory.plan_update(model._factory.new_method(), 100, 0)

    shape = {"hidden_size": 32, "intermediate_size": 128, "num_attention_heads": 2}
    config = ViTConfig(image_size=32, patch_size=8, num_hidden_layers=3, **shape)
    network = ViTForImageClassification(config)
    assert plan(precision="bf16").bytes < plan().bytes
    assert sum(bool(re.search(r"\.\d$", name)) for name, _ in plan().pieces) == 3


def test_a_smaller_budget_gets_pieces_and_then_no_update_and_leaves_the_sensors_the_rest():
    def assembly(budget):
        given = {"engine": "torch", "memory_budget": budget}
        return Adapter.from_model(CifarResNet(20, 10), 32, **given)._factory.assembly

    whole = assembly(2000)
    pieces = assembly(whole.update.bytes / 1e6)
    assert (whole.update.pieces, whole.room) == ((), 2e9 - whole.update.bytes)
    assert pieces.update.pieces
    assert pieces.room == whole.update.bytes - pieces.update.bytes
    assert assembly(pieces.update.bytes / 1e6).update is None


def test_without_the_memory_a_sensor_tracks_and_says_so_once(tmp_path, caplog):
    memory = MemoryPipeline(tmp_path)
    memory.play(*map(frame, FOG[:19]), **LIVE)
    learned = memory.read("predictions")[-1]["model_version"]
    for part in (FOG[19:30], FOG[30:]):
        memory.play(*map(frame, part), memory_budget=1, **LIVE)
    later = {(p["level"], p["model_version"]) for p in memory.read("predictions")[19:]}
    assert (learned > 0, later) == (True, {("tracking", learned)})
    assert memory.events() == ["learning_withheld"]
    assert "No sensor will learn" in caplog.text


def test_a_replay_without_the_memory_says_that_it_answers_otherwise(tmp_path):
    memory = MemoryPipeline(tmp_path)
    memory.play(*map(frame, FOG), crash=True, **LIVE)
    memory.play(memory_budget=1, **LIVE)
    assert memory.events() == ["answers_changed"]


def test_an_update_that_runs_out_of_memory_ends_the_learning_and_not_the_worker(
    tmp_path, monkeypatch
):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(Dplot, "step", exhausted)
    (memory := MemoryPipeline(tmp_path)).play(*map(frame, FOG), **LIVE)
    last = memory.read("predictions")[-1]
    assert (last["level"], last["state"]) == ("tracking", "adapting")
    assert memory.events() == ["learning_withheld"]


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": 2**30}),
        ("0::/pod/box", {"pod/memory.max": 2**30, "pod/box/memory.max": "max"}),
        ("3:cpu:/x\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 2**30}),
    ],
    ids=["a container", "its pod", "version 1"],
)
def test_the_default_budget_is_half_of_a_containers_limit(own, files, tmp_path, monkeypatch):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(devices, "_CGROUPS", tmp_path)
    monkeypatch.setattr(devices, "_OWN_CGROUPS", tmp_path / "own")
    assert adapter(bundle=TINY, mode="batch")._factory.assembly.room == 2**29
