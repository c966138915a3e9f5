"""A sensor's model is a pure function of its records, wherever the snapshots fall."""

import io
from itertools import pairwise
from typing import get_args

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from adapting import DATA, corrupted
from in_memory import FRAMES, NOISE, MemoryPipeline, frame
from pictures import encoded
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.transport.log import Topic
from stream_tta.transport.records import Action, Command, Flush
from stream_tta.worker import dispatcher

pytestmark = pytest.mark.usefixtures("no_pauses")
FLUSH = Flush().pack()
LIVE = {"mode": "live", "batch_size": 4}


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return lambda partitions=1: MemoryPipeline(tmp_path_factory.mktemp("stores"), partitions)


def played(memory, records, cuts=(), **model):
    """With a new worker at each cut. Returns the predictions and the final states."""
    for offset, (key, value) in enumerate(records):
        if offset in cuts:
            memory.play(**model)
        memory.send(value, key=key)
    memory.play(**model)
    return memory.read("predictions"), memory.models()


@settings(max_examples=5)
@given(
    st.lists(st.tuples(st.sampled_from([b"a", b"b"]), st.integers(0, 4)), min_size=12, max_size=20),
    st.sets(st.integers(0, 11), min_size=1, max_size=3),
)
def test_a_restored_partition_goes_on_as_an_uninterrupted_one(new, script, cuts):
    records = [(key, FLUSH if kind == 4 else FRAMES[n]) for n, (key, kind) in enumerate(script)]
    assert played(new(), records, cuts, batch_size=3) == played(new(), records, batch_size=3)


def test_batches_end_by_count_or_at_a_flush(new):
    memory, answered = new(), []
    with memory.worker(batch_size=3) as worker:
        for key, value in zip("abaaaaac", [*map(frame, NOISE[:5]), *[FLUSH] * 3], strict=True):
            memory.send(value, key=key.encode())
            worker.step()
            answered.append([(p["id"], p["model_version"]) for p in memory.read("predictions")])
            memory.topics.take(Topic.PREDICTIONS)
    assert answered == [[], [], [], [("0@0", 0), ("0@2", 0), ("0@3", 0)], [], [("0@4", 1)], [], []]


def test_a_sensor_with_no_new_record_keeps_its_blob(new, monkeypatch):
    memory, written, write = new(), [], DirectoryStore.write_blob
    _, first = played(memory, [(b"a", FRAMES[0]), (b"b", FRAMES[1])])
    monkeypatch.setattr(
        DirectoryStore, "write_blob", lambda *a: written.append(write(*a)) or written[-1]
    )
    _, second = played(memory, [(b"b", FRAMES[2])])
    assert (second["a"], written) == (first["a"], [second["b"]])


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
    (b"a", packed(version=2), "unknown version: 2"),
    (b"a", packed(kind=["x"]), "unknown kind"),
    (b"a", packed(shape=[2, 2, 3]), "wrong shape"),
    (b"a", packed(shape=[-1, -1, 3]), "wrong shape"),
    (b"a", packed(image="abc"), "bad frame: image"),
    (b"a", packed(id="x" * 257), "bad frame: id"),
    (b"a", packed(shape=None), "bad image: not a JPEG"),
    (b"a", png(64, 64)[:45], "bad image"),
    (b"a", png(8000, 8000), "over 50,000,000 pixels"),
    (b"a", b'[{"version": 1, "image": "/9j/4AAQ"}]', "looks like a JSON array"),
    (b"a", b"/9j/4AAQSkZJRg", "looks like an image in Base64"),
    (b"a", packed(shape=None, image=b"iVBORw0KGgo"), "in Base64"),
    (b"a", b"\0\0\0\0\7" + packed(), "Confluent"),
    (b"a", b"\x80\x04\x95 a pickle", "looks like a pickle"),
    (b"a", packed(time=float("nan")), "bad frame: time"),
    (None, packed(), "bad key"),
    (b"\xff", packed(), "not UTF-8"),
]


@pytest.mark.parametrize(("key", "value", "reason"), BAD, ids=[case[2] for case in BAD])
def test_a_bad_record_is_a_dead_letter_and_touches_no_model(new, key, value, reason):
    memory = new(partitions=2)
    memory.send(*FRAMES[:9], abort=True)
    assert played(memory, [(key, value)]) == ([], {})
    (letter,) = memory.read("dead-letters")
    assert (letter["partition"], letter["offset"]) == (1, 9)
    assert reason in letter["reason"]


def test_other_formats_and_other_languages_times_are_answered(new):
    files = [encoded(NOISE[0], kind, lossless=True) for kind in ("PNG", "WEBP", "BMP", "TIFF")]
    times = [packed(time=time) for time in (1.7e12, msgpack.Timestamp(1_700_000_000))]
    predictions, _ = played(new(), [(b"a", v) for v in (*files, *times)], method="source", window=1)
    assert [p["confidence"] for p in predictions[:4]] == [predictions[0]["confidence"]] * 4
    assert [p["time"] for p in predictions[4:]] == [1_700_000_000_000] * 2


def test_dead_letters_are_counted_once_and_logged_at_a_bounded_rate(new, caplog):
    with (memory := new()).worker(crash=True) as worker:
        for _ in range(50):
            memory.send(b"junk", key=b"a")
            worker.step()
    assert caplog.text.count("New dead letters") == 2  # the first at once, and the rest at the end
    assert "letters: 49. The latest is from 'a', in partition 0 at offset 49: undec" in caplog.text
    played(memory, [(b"a", packed(shape=[2])), (b"b", b"junk")])
    counts = memory.store.readable_manifests()[0].dead_letters
    assert counts == {"a": {"undecodable": 50, "wrong shape": 1}, "b": {"undecodable": 1}}


def test_a_damaged_record_never_stops_a_partition(new):
    @settings(max_examples=200)
    @given(st.sampled_from([packed(id="i", time=5), png(9, 7)]), st.data())
    def check(sound, data):
        start = data.draw(st.integers(0, len(sound)))
        rest = sound[start + data.draw(st.integers(0, 3)) :]
        memory.send(sound[:start] + data.draw(st.binary(max_size=3)) + rest, FLUSH)
        worker.step()
        outputs = map(memory.topics.take, (Topic.PREDICTIONS, Topic.DEAD_LETTERS))
        assert sum(map(len, outputs)) == 1

    with (memory := new()).worker(method="source") as worker:
        check()


def test_frames_decoded_ahead_give_the_same_outputs(new):
    def jpeg(number):
        pixels = np.random.default_rng(number).integers(0, 256, (150, 200, 3), np.uint8)
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
        return packed(shape=None, time=0, image=file.getvalue()[: 9000 if number == 5 else None])

    together, singly = new(), new()
    together.play(*map(jpeg, range(13)))
    with singly.worker() as worker:
        for number in range(13):
            singly.send(jpeg(number))
            worker.step()
    for topic, count in (("predictions", 12), ("dead-letters", 1)):
        assert together.read(topic) == singly.read(topic)
        assert len(together.read(topic)) == count


def test_sensors_past_the_limit_are_refused_and_the_others_go_on(new, monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_SENSORS", 2)
    records = zip((b"a", b"b", b"c", b"a"), (*FRAMES[:3], FLUSH), strict=True)
    (answer,), _ = played(memory := new(), records)
    (letter,) = memory.read("dead-letters")
    assert (answer["sensor"], "too many sensors" in letter["reason"]) == ("a", True)


@settings(max_examples=3)
@given(
    st.dictionaries(st.integers(0, 29), st.sampled_from(get_args(Action)), max_size=3),
    st.sets(st.integers(1, 29), min_size=2, max_size=4),
)
def test_live_sensors_go_on_alike_through_restores_idleness_and_commands(new, commands, cuts):
    values = [
        Command(action=commands[n]).pack() if n in commands else frame(DATA.read(n))
        for n in range(30)
    ]
    pieces = new()
    for start, stop in pairwise([0, *sorted(cuts), 30]):
        with pieces.worker(**LIVE, idle_timeout=0 if stop % 2 else 1000) as worker:
            pieces.send(*values[start:stop], key=b"a")
            pieces.catch_up(worker)
            worker.save_now()
            pieces.send(FLUSH, key=b"absent")  # which moves the log on, and makes no sensor
            pieces.catch_up(worker)
        assert pieces.store.readable_manifests()[0].idle == ["a"] * (stop % 2)
    whole = new()
    for record in pieces.topics.read(Topic.FRAMES):
        whole.send(record.value, key=record.key)
    whole.play(**LIVE)
    assert pieces.read("predictions") == whole.read("predictions")
    assert (pieces.read("events"), pieces.models()) == (whole.read("events"), whole.models())


def test_fog_on_one_live_sensor_changes_no_prediction_of_another(new):
    def predictions(fog):
        images = np.stack([DATA.read(n) for n in range(60)])
        images[1::2] = corrupted(images[1::2], "fog", fog)
        records = [(b"b" if n % 2 else b"a", frame(image)) for n, image in enumerate(images)]
        outputs, _ = played(new(), records, **LIVE)
        return outputs[::2], outputs[1::2]

    (a, b), (a_beside_fog, foggy_b) = predictions(0), predictions(5)
    assert (a_beside_fog == a, foggy_b == b, a[-1]["model_version"] > 0) == (True, False, True)
