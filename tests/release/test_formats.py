"""What users stored with each version of each format still opens, and means the same.

The files in fixtures/v1, v2 and v3 are never made again. A new version gets a folder of its own.
"""

import hashlib
import json
import re
import shutil
from importlib.metadata import version
from urllib.request import urlopen

import msgpack
import numpy as np
import pytest
import requests

import own_networks
from adapting import CLEAN, feed, saved
from harness import ROOT
from in_memory import NOISE, MemoryPipeline, png
from joining import answered, say
from routes import served
from stream_tta import Adapter, Prediction, ServeSettings, UsageError, serve
from stream_tta.evaluator.history import History
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import summarise
from stream_tta.evaluator.store import TotalsStore
from stream_tta.evaluator.totals import Totals
from stream_tta.methods.state import prefixed
from stream_tta.models.bundle import source_weights
from stream_tta.models.specs import find_architecture
from stream_tta.redis_client import redis_key
from stream_tta.reporting.pipeline import read_view
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import ModelSettings, StreamSettings
from stream_tta.snapshots import manifest
from stream_tta.snapshots.blobs import from_chunks
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.snapshots.torch_export import written_out
from stream_tta.transport import records
from stream_tta.transport.log import Commit, Incoming, Topic

V1 = ROOT / "tests/fixtures/v1"

STORED = msgpack.unpackb((V1 / "topics-and-redis.msgpack").read_bytes())

RESULTS = json.loads((V1 / "results.json").read_text())


def topic(name):
    return [Incoming(0, offset, *record, 0) for offset, record in enumerate(STORED[name])]


def assert_as_then(ours, then):
    """To rounding, which is another machine's."""
    assert len(ours) == len(then) > 0
    for new, old in zip(ours, then, strict=True):
        assert {key: new[key] for key in old} == pytest.approx(old, abs=2e-3)


def test_a_snapshot_resumes_with_its_bundle_and_gives_the_answers_of_then(tmp_path):
    shutil.copytree(V1 / "snapshots", tmp_path / "snapshots/0")
    memory = MemoryPipeline(tmp_path)
    for record in topic("frames"):
        memory.send(record.value, key=record.key)
    memory.topics.delete_before(Topic.FRAMES, 0, 6)
    memory.topics.commits[0] = Commit(6)
    memory.play(bundle=str(V1 / "bundle"), device="cpu")
    then = [msgpack.unpackb(record.value) for record in topic("predictions")[4:]]
    assert (len(then), memory.events()) == (7, [])
    assert_as_then(memory.read("predictions"), then)


def go_on(folder, bundle=V1 / "bundle"):
    """A saved sensor, and its next predictions: today's and those of then."""
    then = json.loads((folder / "next.json").read_text())
    model = Adapter(ModelSettings(bundle=str(bundle), **then["settings"]), "cam")
    model.restore(folder)
    frames = zip(np.load(folder / "next-frames.npz")["images"], then["predictions"], strict=True)
    ours = [
        p.model_dump() for image, old in frames for p in model.feed(image, old["id"], old["time"])
    ]
    assert ours[-1]["model_version"] > ours[0]["model_version"]
    return model, ours, then["predictions"]


def test_a_sliding_window_goes_on_as_then():
    assert_as_then(*go_on(V1 / "window")[1:])


def test_a_sensor_that_is_learning_goes_on_as_then():
    """If this fails, live answers have changed. Change the policy too, so that a replay says so."""
    assert_as_then(*go_on(V1.parent / "v3/live", V1.parent / "v3/bundle")[1:])


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_live_state_from_before_levels_goes_on_with_all_that_it_had_learned(version):
    folder = V1.parent / version / "live"
    store = DirectoryStore(folder / FOLDER)
    before = from_chunks(store.read_blob(store.readable_manifests()[0].sensors["cam"])).tensors
    model, ours, then = go_on(folder)
    same = ("model_version", "frozen_label", "state", "health", "rollbacks")
    assert_as_then(ours, [{key: one[key] for key in same} for one in then])
    assert {one["level"] for one in ours} == {"learning"}
    model.restore(folder)
    given = source_weights(str(V1 / "bundle")), find_architecture("cifar-resnet8")
    now, again = (written_out(one, *given) for one in (saved(model).tensors, before))
    model.rollback()
    # A checkpoint from before the first update is the bundle's, and is not stored.
    now |= prefixed("checkpoint.method", model._factory.new_method().state_dict())
    now |= prefixed("checkpoint", written_out(saved(model).tensors, *given))
    kept = ("live.", "method.", "checkpoint.", "flight.", "statistics.c", "condition.0.memory.")
    # No answer depends on the count of batches, which the network that answers no longer keeps.
    counts = re.compile(r"(checkpoint\.)?live\..*num_batches_tracked")
    learned = [name for name in again if name.startswith(kept) and not counts.match(name)]
    assert len(learned) > 100
    assert [name for name in learned if not now[name].equal(again[name])] == []


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_adapted_model_keeps_the_share_that_it_had_before_levels(version):
    _, ours, then = go_on(V1.parent / version / "live")
    assert ours[0]["frozen_weight"] == pytest.approx(then[0].get("frozen_weight", 0), abs=0.11)


def test_the_settings_in_a_commit_are_understood(tmp_path):
    memory = MemoryPipeline(tmp_path)
    memory.topics.commits[0] = Commit(6, STORED["note"])
    with pytest.raises(UsageError, match=r"made with --batch-size 4 \(not 5\)\."):
        memory.play(bundle=str(V1 / "bundle"), batch_size=5)


def test_the_history_and_the_feeds_give_the_page_of_then(redis_client, redis_url, name, free_port):
    stored = msgpack.unpackb((V1 / "dashboard.msgpack").read_bytes())
    for part in ("evaluator", "sights"):
        redis_client.hset(redis_key(name, 0, part), mapping=stored[part])
    for part in ("event-notices", "snapshot-notices"):
        redis_client.rpush(redis_key(name, 0, part), *stored[part])
    with served(free_port(), name=name, redis=redis_url, kafka=f"127.0.0.1:{free_port()}") as url:
        state = json.load(urlopen(f"{url}state?sight=gate&sight=dock"))
    then = stored["state"]
    for curve in state["chart"]["error"]:
        del curve["colour"]
    assert {key: state["chart"][key] for key in then["chart"]} == then["chart"]
    assert state["sights"] == then["sights"]
    assert dict(then["tiles"]).items() <= {tuple(tile[:2]) for tile in state["tiles"]}
    assert len(state["chart"]["marks"]) > 1


@pytest.mark.parametrize("start", ["records", "saved state"])
def test_the_evaluator_reaches_the_results_of_then(start, redis_client, name):
    redis_client.hset(redis_key(name, 0, "evaluator"), mapping=STORED["evaluator"])
    join = Join(1000) if start == "records" else TotalsStore(redis_client, name).load(0, 1000)
    assert join.position(Topic.PREDICTIONS) == (0 if start == "records" else 8)
    for side in (Topic.LABELS, Topic.PREDICTIONS):
        for record in topic(side):
            join.feed(side, record)
    ours = summarise([join.totals], {})
    for key in RESULTS.keys() - {"manifest", "domains"}:
        assert ours[key] == RESULTS[key]
    for domain, then in zip(ours["domains"], RESULTS["domains"], strict=True):
        assert {key: domain[key] for key in then} == then


def test_events_and_dead_letters_open():
    assert records.unpack(topic("events")[0].value, records.Event).event == "records_lost"
    assert records.unpack(topic("dead-letters")[0].value, records.DeadLetter).offset == 12


def test_a_newer_history_is_refused():
    with pytest.raises(UsageError, match="version 4"):
        History(msgpack.packb({"version": 4}))


def test_a_newer_snapshot_or_evaluator_state_is_refused(redis_client, name):
    newer = msgpack.packb({"version": 4})
    with pytest.raises(UsageError, match="version 4"):
        manifest.SnapshotManifest.unpack(hashlib.sha256(newer).digest() + newer)
    redis_client.hset(redis_key(name, 0, "evaluator"), "version", 4)
    with pytest.raises(UsageError, match="version 4"):
        TotalsStore(redis_client, name).totals(0)


def test_a_scenario_file_means_the_same():
    script = Stream(StreamSettings(data="sample", scenario=str(V1 / "day-and-night.toml"))).script
    curves = script.severities(0, 90 * np.array([0, 12, 32, 84]))
    assert (script.sensors, script.positions) == (["north", "south"], 4 * 24 * 90)
    assert curves["darkness"].tolist() == [3, 0, 0.09375, 0]
    assert curves["fog"].tolist() == [0, 0, 4.40625, 0]
    assert curves["snow"].tolist() == [0, 0, 0, 2.5]


def test_a_bundle_of_version_2_gives_the_answers_of_then():
    folder = ROOT / "tests/fixtures/v2/bundle"
    model = Adapter(ModelSettings(bundle=str(folder), method="eata", mode="batch", batch_size=4))
    ours = [p.model_dump() for p in feed(model, NOISE[:8])]
    assert_as_then(ours, json.loads((folder / "answers.json").read_text()))


@pytest.mark.parametrize("name", ["onnx-bundle", "mixed-bundle"])
def test_a_bundle_of_version_3_and_its_sensor_give_the_answers_of_then(name):
    folder = ROOT / "tests/fixtures/v3" / name
    model = Adapter(ModelSettings(bundle=str(folder), method="bn", mode="live"), "cam")
    model.restore(folder / "sensor")
    ours = [p.model_dump() for p in feed(model, CLEAN[:8, :24] // 2)]
    assert_as_then(ours, json.loads((folder / "answers.json").read_text()))
    assert {p["level"] for p in ours} == {"tracking"}


def test_the_evaluators_state_of_version_2_goes_on_as_then(redis_client, name):
    stored = msgpack.unpackb((V1.parent / "v2/evaluator.msgpack").read_bytes())
    redis_client.hset(redis_key(name, 0, "evaluator"), mapping=stored["evaluator"])
    join = TotalsStore(redis_client, name).load(0, 1000)
    say(join, records.Label(id="40", truth=1, stands_for=2.5))  # a correction
    say(join, answered(135, risk=0.5, frozen_risk=0.5))  # whose label waits
    ours, then = json.loads(json.dumps(summarise([join.totals], {}))), stored["results"]
    del then["manifest"]  # which has only the reader's version
    for key in ("domains", "sensors", "alerts", "firing"):
        for new, old in zip(ours.pop(key), then.pop(key), strict=True):
            assert_counted_as_then(new, old)
    assert_counted_as_then(ours, then)


def assert_counted_as_then(ours, then):
    """Estimates are reckoned anew from the account, and so need only lie within those of then."""
    for key, value in then.items():
        if "estimated" in key and "domain" not in then and f"{key}_interval" in then:
            assert then[f"{key}_interval"][0] <= ours[key] <= then[f"{key}_interval"][1], key
        elif "domain" in then or not ("estimated" in key or key == "gain_interval"):
            assert (
                ours[key] == pytest.approx(value)
                if key.endswith("interval")
                else ours[key] == value
            ), key


def test_the_evaluators_state_of_version_3_gives_the_results_of_then():
    stored = msgpack.unpackb((V1.parent / "v3/evaluator.msgpack").read_bytes())
    saved, then = stored["evaluator"], stored["results"]
    ours = summarise(
        [Totals.model_validate_json(saved["totals"]).with_history(saved["history"])], {}
    )
    assert {key: ours[key] for key in then} == pytest.approx(then)


def test_a_calibration_gives_the_risks_of_then(tmp_path):
    folder = shutil.copytree(V1.parent / "v2/checkup", tmp_path / "bundle")
    for name in ("source.safetensors", "prepared.safetensors"):
        shutil.copy(V1 / "bundle" / name, folder)
    model = Adapter(ModelSettings(bundle=str(folder), method="source", mode="batch", batch_size=20))
    ours = [p.model_dump() for p in feed(model, CLEAN[:20])]
    assert_as_then(ours[::5], json.loads((folder / "answers.json").read_text()))
    assert ours[0]["calibrated"]


def test_a_frame_that_version_1_scored_in_time_is_corrected_in_the_history():
    join = Join(1000)
    for number in range(9):
        say(join, answered(number, time=1000 * number))
        say(join, records.Label(id=str(number), truth=0, window=2000))
        join.scored[number] = join.scored[number]._replace(place=-1)  # which it did not keep
    say(join, records.Label(id="5", truth=1, late=True))
    assert [one.wrong for one in join.history.sensors["cam"]] == [0] * 5 + [1] + [0] * 3


def test_a_servers_log_is_replayed_and_goes_on_as_then(tmp_path, free_port):
    folder = shutil.copytree(V1.parent / "v2/server", tmp_path / "state")
    then = json.loads((folder / "answers.json").read_text())
    given = {"bundle": str(V1 / "bundle"), "method": "bn", "state": folder}
    with served(free_port(), serve, ServeSettings, **given) as url:
        # The first four were answered before it was killed, and are in no snapshot.
        ours = [
            requests.post(f"{url}sensors/cam/frames?id={n}&time={n}", png(NOISE[n])).json()
            for n in (4, 5, 0)
        ]
    # The replay answers by today's rules. A repeated request gets the answer that was given.
    same = ("id", "time", "frozen_label", "state", "bundle")
    assert_as_then(ours, [{key: then[n][key] for key in same} for n in (4, 5, 0)])


def test_the_records_and_feeds_of_a_live_pipeline_in_both_encodings_open(redis_client, name):
    stored = msgpack.unpackb((V1.parent / "v2/topics-and-redis.msgpack").read_bytes())
    for part, kinds in {
        "frames": (records.Frame, records.Command),
        "predictions": (Prediction,),
        "labels": (records.Label,),
        "events": (records.Event,),
        "dead-letters": (records.DeadLetter,),
    }.items():
        values = [value for _, value in stored[part] if value != b"junk"]
        assert {value.startswith(b"{") for value in values} == {True, False}
        for value in values:
            ours = records.unpack(value, *kinds).model_dump() | {"version": 1}
            assert (then := records.unpack_map(value)) == {key: ours[key] for key in then}
    for part, fields in stored["hashes"].items():
        redis_client.hset(redis_key(name, 0, part), mapping=fields)
    for part, entries in stored["lists"].items():
        redis_client.rpush(redis_key(name, 0, part), *entries)
    view = read_view(redis_client, name, None)
    stored["results"]["manifest"]["stream_tta"] = version("stream-tta")  # the reader's
    for key in ("frames", "error", "frozen_error", "dead_letters", "manifest"):
        assert view.results[key] == stored["results"][key]
    assert set(dict(view.partitions[0].posted.activity)) == {"cam"}


def test_a_modules_state_from_before_channels_were_mixed_goes_on():
    camera = Adapter.from_model(own_networks.bare(), source=list(CLEAN[:100]), method="bn")
    camera.restore(folder := V1.parent / "v2/module")
    ours = [p.model_dump() for p in feed(camera, CLEAN[:8] // 2)]
    then = json.loads((folder / "answers.json").read_text())
    assert_as_then(ours, [{key: one[key] for key in ("frozen_label", "bundle")} for one in then])
    assert {one["level"] for one in ours} == {"tracking"}
