import json
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import assert_refused, cli
from stream_tta.models.classifier import Classifier
from stream_tta.models.specs import find_architecture
from stream_tta.redis_client import redis_key
from stream_tta.settings import ModelSettings
from stream_tta.snapshots.blobs import CHUNK_BYTES, State, from_chunks, to_chunks
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.snapshots.manifest import SnapshotManifest, checksum
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.snapshots.store import Answer, FencedError
from stream_tta.worker.engine import Engine


@pytest.fixture
def redis_store(redis_client, name):
    store = RedisStore(redis_client, name, 0)
    store.claim()
    return store


@pytest.fixture(params=["redis", "directory"])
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
    state = State({"n": 1}, {f"t{i}": torch.arange(size).float() for i, size in enumerate(sizes)})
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
    assert store._chunk_names() == {checksum(chunk) for chunk in (b"idle", b"2", b"3", b"4")}


def test_a_snapshot_whose_chunks_are_gone_is_not_published(store):
    with pytest.raises(FencedError):
        store.publish(manifest(1, cam=[checksum(b"never written")]))
    assert store.manifests() == []


def test_after_another_claims_nothing_can_be_written(redis_store, redis_client, name):
    blob = redis_store.write_blob([b"old"])
    RedisStore(redis_client, name, 0).claim()
    for write in (
        lambda: redis_store.write_blob([b"new"]),
        lambda: redis_store.publish(manifest(1, cam=blob)),
        lambda: redis_store.append([Answer(0, 1, {"id": "a"})]),
        redis_store.collect,
        redis_store.forget_predictions,
    ):
        with pytest.raises(FencedError):
            write()
    assert (redis_store.manifests(), redis_store._chunk_names()) == ([], set(blob))


def test_the_stream_takes_only_what_is_new_and_is_capped(redis_store, redis_client, name):
    key = redis_key(name, 0, "predictions")
    answers = [Answer(offset, number, {"id": "x"}) for offset in (0, 10) for number in (1, 2)]
    redis_store.append(answers[:3])
    redis_store.append(answers)
    assert [entry for entry, _ in redis_client.xrange(key)] == [b"0-1", b"0-2", b"10-1", b"10-2"]
    redis_store.append([Answer(11, number, {"id": "x"}) for number in range(1, 11_000)])
    assert 10_000 <= redis_client.xlen(key) < 10_200


def test_list_and_export(redis_store, redis_url, name, tmp_path):
    engine = Engine(ModelSettings(bundle="sample"))
    method = engine.new_method()
    images = torch.rand(64, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    method.step(images)
    state = State({"model_version": 1}, {f"method.{k}": t for k, t in method.state_dict().items()})
    sensors = {"../Cam 1": redis_store.write_blob(to_chunks(state))}
    settings = engine.recipe.model_dump()
    redis_store.publish(
        SnapshotManifest(offset=7, settings=settings, sensors=sensors, about=engine.describe())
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
