import json
import subprocess
import sys
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import TINY, assert_refused, cli
from in_memory import FRAMES, MemoryPipelineOnRedis
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.state import SensorState
from stream_tta.errors import FencedError
from stream_tta.feeds.redis_store import RedisFeeds
from stream_tta.feeds.store import Posting, StreamEntry
from stream_tta.models.classifier import Classifier
from stream_tta.models.specs import find_architecture
from stream_tta.redis_client import RedisPartition
from stream_tta.settings import ModelSettings
from stream_tta.snapshots.blobs import CHUNK_BYTES, from_chunks, to_chunks
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.snapshots.export import export_sensors
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest, checksum
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.snapshots.torch_export import write_torch


@pytest.fixture
def partition(redis_client, name):
    (claimed := RedisPartition(redis_client, name, 0)).claim()
    return claimed


@pytest.fixture
def redis_store(partition):
    return RedisStore(partition)


def holds(store, content):
    try:
        return list(store.read_blob([checksum(content)])) == [content]
    except CorruptSnapshotError:
        return False


@pytest.fixture(params=[pytest.param("redis", marks=pytest.mark.server), "directory"])
def store(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_store")
    store = DirectoryStore(tmp_path)
    store.claim()
    return store


def manifest(offset, **sensors):
    return SnapshotManifest(offset=offset, settings={}, sensors=sensors)


@given(st.lists(st.integers(0, 700_000), max_size=5))
def test_a_state_survives_being_cut_into_chunks(sizes):
    state = SensorState(
        {"n": 1}, {f"t{i}": torch.arange(size).float() for i, size in enumerate(sizes)}
    )
    chunks = list(to_chunks(state))
    assert max(map(len, chunks)) <= CHUNK_BYTES
    restored = from_chunks(chunks)
    assert restored.values == state.values
    torch.testing.assert_close(restored.tensors, state.tensors, rtol=0, atol=0)


def test_three_snapshots_are_kept_and_all_else_is_collected(store):
    idle = store.write_blob([b"idle"])
    store.write_blob([b"orphaned by a crash"])
    for offset in range(5):
        store.publish(manifest(offset, idle=idle, busy=store.write_blob([b"%d" % offset])))
    assert [kept.offset for kept in store.readable_manifests()] == [4, 3, 2]
    written = [b"idle", b"orphaned by a crash", b"0", b"1", b"2", b"3", b"4"]
    assert [chunk for chunk in written if holds(store, chunk)] == [b"idle", b"2", b"3", b"4"]


def test_a_snapshot_whose_chunks_are_gone_is_not_published(store):
    with pytest.raises(FencedError):
        store.publish(manifest(1, cam=[checksum(b"never written")]))
    assert store.manifests() == []


def test_after_another_claims_nothing_can_be_written(redis_store, partition, redis_client, name):
    blob = redis_store.write_blob([b"old"])
    feeds = RedisFeeds(partition)
    RedisPartition(redis_client, name, 0).claim()
    for write in (
        lambda: redis_store.write_blob([b"new"]),
        lambda: redis_store.publish(manifest(1, cam=blob)),
        lambda: feeds.append([StreamEntry(0, 1, {"id": "a"})]),
        redis_store.collect,
        redis_store.clear,
        feeds.clear,
        lambda: feeds.post(Posting({"a": b"[]"}, [])),
    ):
        with pytest.raises(FencedError):
            write()
    assert redis_store.manifests() == []
    assert (holds(redis_store, b"old"), holds(redis_store, b"new")) == (True, False)


def test_list_and_export(redis_store, redis_url, name, tmp_path):
    factory = SensorFactory(ModelSettings(bundle=TINY, mode="batch"))
    method = factory.new_method()
    images = torch.rand(64, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    method.step(images)
    state = SensorState(
        {"model_version": 1}, {f"method.{k}": t for k, t in method.state_dict().items()}
    )
    sensors = {"../Cam 1": redis_store.write_blob(to_chunks(state))}
    settings = factory.settings.model_dump()
    redis_store.publish(
        SnapshotManifest(offset=7, settings=settings, sensors=sensors, about=factory.describe())
    )
    place = {"redis": redis_url, "name": name}

    (entry,) = json.loads(cli("snapshots", "list", "--json", **place).stdout)
    assert (entry["partition"], entry["offset"], entry["sensors"]) == (0, 7, ["../Cam 1"])
    assert "dplot" in cli("snapshots", "list", **place).stdout
    assert_refused(cli("snapshots", "export", cwd=tmp_path, **place, sensor="x"), "Unknown sensor")
    assert not list(tmp_path.iterdir())

    result = cli("snapshots", "export", cwd=tmp_path, **place)
    assert result.returncode == 0, result.stderr
    files = {
        path.name.partition(".")[2]: path for path in (tmp_path / "checkpoints" / name).iterdir()
    }
    assert json.loads(files["export.json"].read_text())["sensor"] == "../Cam 1"
    for role in ("student", "teacher"):
        architecture = find_architecture("cifar-resnet8")
        network = architecture.build(10)
        network.load_state_dict(torch.load(files[f"{role}.pt"], weights_only=True))
        logits = Classifier(network, architecture.preprocessing)(images[:3])
        assert torch.equal(logits, getattr(method, role).eval()(images[:3]))

    torch.save([images[:3], logits], tmp_path / "case.pt")
    plain = """
import sys, torch
sys.modules["stream_tta"] = None
images, logits = torch.load("case.pt")
model = torch.export.load(sys.argv[1]).module()
for count in (1, 3):
    torch.testing.assert_close(model(images[:count]), logits[:count], atol=1e-3, rtol=0)
"""
    subprocess.run([sys.executable, "-c", plain, files["teacher.pt2"]], cwd=tmp_path, check=True)


@pytest.mark.parametrize(("method", "network"), [("Renamed", "learner"), ("Nesterov", "student-0")])
def test_a_network_is_exported_whatever_its_method_calls_it(
    method, network, redis_client, name, tmp_path
):
    memory = MemoryPipelineOnRedis(redis_client, name)
    memory.play(*FRAMES[:4], method=f"python:own_methods:{method}")
    write = partial(write_torch, None)
    files = export_sensors({"cam": memory.store}, write, tmp_path, lambda *_: None)
    wanted = {"cam.export.json", f"cam.{network}.pt", f"cam.{network}.pt2"}
    assert {file.name for file in files} == wanted


def test_a_manifest_with_a_number_that_could_not_be_written_again_is_refused():
    unchecked = SnapshotManifest(offset=0, settings={}).model_copy(update={"top_k": "9" * 30})
    with pytest.warns(UserWarning, match="serializer"), pytest.raises(CorruptSnapshotError):
        SnapshotManifest.unpack(unchecked.pack())
