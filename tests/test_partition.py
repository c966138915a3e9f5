"""The one idea: a sensor's model is a pure function of its records, wherever snapshots fall."""

import io
from typing import get_args

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import stream_tta.worker.partition
from stream_tta import corrupt
from stream_tta.data import open_data
from stream_tta.settings import ModelSettings
from stream_tta.snapshots.blobs import to_chunks
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.transport.log import Incoming
from stream_tta.transport.records import Action, Command, DeadLetter, Flush, Frame, Prediction
from stream_tta.worker.engine import Engine
from stream_tta.worker.partition import Partition
from stream_tta.worker.recipe import read_note, write_note

SAMPLE = open_data("sample")


@pytest.fixture(scope="module")
def engine():
    return Engine(ModelSettings(bundle="sample", batch_size=3))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = DirectoryStore(tmp_path_factory.mktemp("snapshots"))
    store.claim()
    return store


def frame(offset, sensor="a"):
    value = Frame(shape=[32, 32, 3], image=np.random.default_rng(offset).bytes(3072)).pack()
    return Incoming(0, offset, sensor.encode(), value, 0)


def flush(offset, sensor="a"):
    return Incoming(0, offset, sensor.encode(), Flush().pack(), 0)


def empty(engine, store):
    return Partition(engine, SnapshotManifest(offset=0, settings=engine.recipe.model_dump()), store)


def play(partition, records):
    return [output for record in records for output in partition.apply(record)]


def snapshot(partition, store, previous=None):
    manifest, changed = partition.cut(previous)
    blobs = {name: store.write_blob(to_chunks(state)) for name, state in changed.items()}
    return manifest.model_copy(update={"sensors": manifest.sensors | blobs})


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from([frame] * 4 + [flush]), st.sampled_from("ab")),
        min_size=12,
        max_size=20,
    ),
    st.sets(st.integers(0, 11), min_size=1, max_size=3),
)
def test_a_restored_partition_goes_on_as_an_uninterrupted_one(engine, store, script, cuts):
    records = [make(offset, sensor) for offset, (make, sensor) in enumerate(script)]
    whole, pieces, outputs, saved = empty(engine, store), empty(engine, store), [], None
    for record in records:
        if record.offset in cuts:
            saved = snapshot(pieces, store, saved)
            pieces = Partition(engine, saved, store)
        outputs += pieces.apply(record)
    assert outputs == play(whole, records)
    assert snapshot(pieces, store, saved).sensors == snapshot(whole, store).sensors


def test_batches_are_cut_by_count_or_by_a_flush(engine, store):
    partition = empty(engine, store)
    records = [
        frame(0),
        frame(1, "b"),
        frame(2),
        frame(3),
        frame(4),
        flush(5),
        flush(6),
        flush(7, "c"),
    ]
    answers = [[(p.id, p.model_version) for p in partition.apply(record)] for record in records]
    assert answers == [[], [], [], [("0@0", 0), ("0@2", 0), ("0@3", 0)], [], [("0@4", 1)], [], []]


def test_a_sensor_with_no_new_record_keeps_its_blob(engine, store):
    partition = empty(engine, store)
    play(partition, [frame(0, "a"), frame(1, "b")])
    first = snapshot(partition, store)
    play(partition, [frame(2, "b")])
    manifest, changed = partition.cut(first)
    assert (manifest.sensors, list(changed)) == ({"a": first.sensors["a"]}, ["b"])


def png(width, height):
    file = io.BytesIO()
    Image.new("1", (width, height)).save(file, "PNG")
    return file.getvalue()


def packed(**fields):
    return msgpack.packb({"version": 1, "shape": [1, 1, 3], "image": b"abc"} | fields)


BAD = [
    (b"a", None, "null"),
    (b"a", b"", "empty"),
    (b"a", b"\xc1", "undecodable"),
    (b"a", b"\x91" * 100_000, "undecodable"),
    (b"a", msgpack.packb([1]), "undecodable"),
    (b"a", bytes(17 * 2**20), "oversized"),
    (b"a", packed(version=2), "unknown version 2"),
    (b"a", packed(kind=["x"]), "unknown kind"),
    (b"a", packed(shape=[2, 2, 3]), "wrong shape"),
    (b"a", packed(shape=[-1, -1, 3]), "wrong shape"),
    (b"a", packed(image="abc"), "bad frame: image"),
    (b"a", packed(id="x" * 257), "bad frame: id"),
    (b"a", packed(shape=None), "not a JPEG or PNG"),
    (b"a", png(64, 64)[:45], "bad image"),
    (b"a", png(8000, 8000), "over 50,000,000 pixels"),
    (None, packed(), "the key must"),
    (b"\xff", packed(), "not UTF-8"),
]


@pytest.mark.parametrize(("key", "value", "reason"), BAD, ids=[case[2] for case in BAD])
def test_a_bad_record_is_a_dead_letter_and_touches_no_model(engine, store, key, value, reason):
    partition = empty(engine, store)
    (letter,) = partition.apply(Incoming(4, 9, key, value, 0))
    assert (letter.partition, letter.offset) == (4, 9)
    assert reason in letter.reason
    assert not partition.cut(None).changed


@settings(max_examples=200)
@given(st.sampled_from([packed(id="i", time=5), png(9, 7)]), st.data())
def test_a_damaged_record_never_stops_a_partition(engine, store, sound, data):
    start = data.draw(st.integers(0, len(sound)))
    value = (
        sound[:start]
        + data.draw(st.binary(max_size=3))
        + sound[start + data.draw(st.integers(0, 3)) :]
    )
    (output,) = play(empty(engine, store), [Incoming(0, 0, b"a", value, 0), flush(1)])
    assert isinstance(output, Prediction | DeadLetter)


def test_sensors_past_the_limit_are_refused_and_the_others_go_on(engine, store, monkeypatch):
    monkeypatch.setattr(stream_tta.worker.partition, "MAX_SENSORS", 2)
    letter, answer = play(
        empty(engine, store), [frame(0, "a"), frame(1, "b"), frame(2, "c"), flush(3)]
    )
    assert "too many sensors" in letter.reason
    assert answer.sensor == "a"


def test_a_commits_note_fits_kafka_however_many_sensors_wait(engine):
    commit = write_note(engine.recipe, 5000, {f"cam{n}": n for n in range(1000)})
    assert len(commit.note) <= 4096
    note = read_note(commit, None)
    assert [note.first_waiting(name, 5000) for name in ("cam7", "cam999")] == [7, 5000]


@pytest.fixture(scope="module")
def live_engine():
    return Engine(ModelSettings(bundle="sample", mode="live", batch_size=4))


def order(offset, action):
    return Incoming(0, offset, b"a", Command(action=action).pack(), 0)


def picture(offset, sensor, fog=0):
    image = corrupt(SAMPLE.read(offset)[None], "fog", fog, [[offset]])[0]
    return Incoming(0, offset, sensor, Frame(shape=[32, 32, 3], image=image.tobytes()).pack(), 0)


@settings(max_examples=6)
@given(
    st.dictionaries(st.integers(0, 49), st.sampled_from(get_args(Action)), max_size=3),
    st.sets(st.integers(1, 49), min_size=2, max_size=4),
)
def test_live_sensors_go_on_alike_through_restores_idleness_and_orders(
    live_engine, store, orders, cuts
):
    records = [order(n, orders[n]) if n in orders else picture(n, b"a") for n in range(50)]
    whole, pieces, outputs = empty(live_engine, store), empty(live_engine, store), []
    for record in records:
        if record.offset in cuts:
            saved = snapshot(pieces, store)
            if record.offset % 2:
                pieces.sensors.retire_one(saved, 0)
                assert pieces.sensors.idle == ["a"]
            else:
                pieces = Partition(live_engine, saved, store)
        outputs += pieces.apply(record)
    assert outputs == play(whole, records)
    assert snapshot(pieces, store).sensors == snapshot(whole, store).sensors


def test_fog_on_one_live_sensor_changes_no_prediction_of_another(live_engine, store):
    def predictions(fog):
        records = [picture(n, b"b", fog) if n % 2 else picture(n, b"a") for n in range(60)]
        outputs = [o for o in play(empty(live_engine, store), records) if isinstance(o, Prediction)]
        return outputs[::2], outputs[1::2]

    (a, b), (a_beside_fog, foggy_b) = predictions(0), predictions(5)
    assert (a_beside_fog == a, foggy_b == b, a[-1].model_version > 0) == (True, False, True)
