"""What users stored with version 1 of each format still opens, and means the same.

The files in fixtures/v1 are never made again. A new version gets a folder of its own.
"""

import json
from pathlib import Path

import msgpack
import numpy as np
import pytest

from stream_tta import UsageError
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import summarise
from stream_tta.evaluator.store import TotalsStore
from stream_tta.redis_client import redis_key
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import ModelSettings, StreamSettings
from stream_tta.snapshots import manifest
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.transport import records
from stream_tta.transport.log import Commit, Incoming, Topic
from stream_tta.worker.engine import Engine
from stream_tta.worker.recovery import recover

V1 = Path(__file__).parent / "fixtures" / "v1"
STORED = msgpack.unpackb((V1 / "topics-and-redis.msgpack").read_bytes())
RESULTS = json.loads((V1 / "results.json").read_text())


def topic(name):
    return [Incoming(0, offset, *record, 0) for offset, record in enumerate(STORED[name])]


def test_a_snapshot_resumes_with_its_bundle_and_gives_the_answers_of_then():
    engine = Engine(ModelSettings(bundle=str(V1 / "bundle"), batch_size=4, device="cpu"))
    found = recover(0, engine, DirectoryStore(V1 / "snapshots"), Commit(6), 0, start_afresh=False)
    assert (found.partition.position, found.events) == (6, [])
    ours = [p for record in topic("frames")[6:] for p in found.partition.apply(record)]
    then = [records.unpack(record.value, records.Prediction) for record in topic("predictions")[4:]]
    assert len(ours) == 7
    for a, b in zip(ours, then, strict=True):
        assert a.model_dump(include=b.model_fields_set) == b.model_dump(exclude_unset=True) | {
            "confidence": pytest.approx(b.confidence, abs=2e-3)
        }


def test_the_recipe_in_a_commit_is_understood(tmp_path):
    engine = Engine(ModelSettings(bundle=str(V1 / "bundle"), batch_size=5))
    with pytest.raises(UsageError, match=r"made with --batch-size 4 \(not 5\)\."):
        recover(
            0, engine, DirectoryStore(tmp_path), Commit(6, STORED["note"]), 0, start_afresh=False
        )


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


def test_a_newer_snapshot_or_evaluator_state_is_refused(monkeypatch, redis_client, name):
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "VERSION", 2)
        newer = manifest.SnapshotManifest(offset=0, settings={}).pack()
    with pytest.raises(UsageError, match="version 2"):
        manifest.SnapshotManifest.unpack(newer)
    redis_client.hset(redis_key(name, 0, "evaluator"), "version", 2)
    with pytest.raises(UsageError, match="version 2"):
        TotalsStore(redis_client, name).totals(0)


def test_a_scenario_file_means_the_same():
    script = Stream(StreamSettings(data="sample", scenario=str(V1 / "day-and-night.toml"))).script
    curves = script.severities(0, 90 * np.array([0, 12, 32, 84]))
    assert (script.sensors, script.positions) == (["north", "south"], 4 * 24 * 90)
    assert curves["darkness"].tolist() == [3, 0, 0.09375, 0]
    assert curves["fog"].tolist() == [0, 0, 4.40625, 0]
    assert curves["snow"].tolist() == [0, 0, 0, 2.5]
