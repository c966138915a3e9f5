"""Records in JSON, their schemas, and what a frame's headers and region do."""

import base64
import json

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import ROOT
from in_memory import FRAMES, NOISE, frame, png
from stream_tta.transport import records
from stream_tta.transport.json_records import to_json
from stream_tta.transport.log import Topic
from stream_tta.transport.schemas import all_schemas

PICTURE = base64.b64encode(png(NOISE[0])).decode()
ALONE = {"method": "source", "batch_size": 1}


def test_the_published_schemas_are_those_of_the_code():
    """`stream-tta schemas` writes them again."""
    files = {path.name: json.loads(path.read_text()) for path in (ROOT / "schemas").iterdir()}
    assert files == {f"{kind}.schema.json": schema for kind, schema in all_schemas().items()}


def test_all_that_a_worker_writes_fits_its_schema(memory):
    once = records.Frame(id="a", image=png(NOISE[0]), once=True).pack()
    memory.play(once, once, b"junk", records.Command(action="retire").pack(), top_k=3, **ALONE)
    written = [r.value for topic in Topic for r in memory.topics.read(topic) if r.value != b"junk"]
    for fields in map(json.loads, map(to_json, written)):
        jsonschema.validate(fields, all_schemas()[fields["kind"]])
    assert len(written) == 7
    (answer,) = memory.read("predictions")
    first = {"label": answer["label"], "class_name": answer["class_name"]}
    assert answer["top"][0] == first | {"score": answer["confidence"]}
    assert [one["score"] for one in answer["top"]] == sorted(
        (one["score"] for one in answer["top"]), reverse=True
    )
    (streamed,) = memory.streamed()
    assert (streamed["bundle"], streamed["class_name"]) == (answer["bundle"], answer["class_name"])
    top = streamed["top"]
    assert (json.loads(top) if isinstance(top, str) else top) == answer["top"]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"id": 7, "time": 5.0, "image": PICTURE}),
        "\ufeff \r\n"
        + json.dumps({"version": 1, "id": "7", "time": 5, "image": PICTURE}, indent=2),
        json.dumps({"id": 7, "time": 5, "image": f"data:image/png;base64,{PICTURE}"}),
        json.dumps({"id": 7, "time": 5, "image": base64.encodebytes(png(NOISE[0])).decode()}),
        json.dumps({"id": 7, "time": 5, "image": PICTURE.replace("+", "-").rstrip("=")}),
    ],
    ids=range(5),
)
def test_json_as_programs_write_it(text):
    found = records.unpack(text.encode(), records.Frame)
    assert found == records.Frame(id="7", time=5, image=png(NOISE[0]))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"image": "not base64!"}', "not in Base64"),
        ('{"image": 3}', "bad frame: image"),
        ('{"image": "", "time": NaN}', "bad JSON"),
        ('{"image": "", "id": "\\ud800"}', "bad JSON"),
        ('{"image": "", "region": [1, 2]}', "bad frame: region"),
        ('{"a":' * 10_000, "bad JSON"),
    ],
    ids=range(6),
)
def test_bad_json_names_its_fault(text, reason):
    with pytest.raises(records.BadRecordError, match=reason):
        records.unpack(text.encode(), records.Frame)


@given(st.binary(max_size=40), st.text(min_size=1, max_size=9), st.integers(0, 2**63 - 1))
def test_both_forms_mean_the_same(image, name, time):
    for one in (records.Frame(id=name, time=time, image=image), records.Label(id=name, truth=time)):
        assert records.unpack(to_json(one.pack()), type(one)) == one


def test_headers_come_back_though_the_frame_waits_through_a_restart(memory):
    headers = [
        ("traceparent", b"00-ab"),
        ("committed", b"9@x"),
        ("big", b"x" * 10**5),
        ("no", None),
    ]
    memory.send(FRAMES[0], b"junk", headers=headers)
    memory.play()
    memory.play(*FRAMES[1:4])
    kept = [("traceparent", b"00-ab"), ("no", b"")]
    first, second, *_ = memory.topics.read(Topic.PREDICTIONS)
    assert (first.headers, second.headers) == (
        [*kept, ("frame-offset", b"0")],
        [("frame-offset", b"2")],
    )
    assert memory.topics.read(Topic.DEAD_LETTERS)[0].headers == kept


def test_a_region_is_answered_as_its_crop_would_be(memory):
    whole = np.concatenate([NOISE[1], NOISE[0]], 1)
    boxes = [32, 0, 32, 32], [32.4, -5, 90, 90], [64, 0, 9, 9], [0.5, 0, 0.5, 1], [0, 0, 1, 1]
    memory.send(frame(NOISE[0]), *(records.Frame(image=png(whole), region=b).pack() for b in boxes))
    memory.send(png(whole), headers=[("region", b"32, 0, 32, 32")])
    memory.send(png(NOISE[0]), headers=[("region", b"eu-west-1")])
    memory.play(**ALONE)
    confidences = [one["confidence"] for one in memory.read("predictions")]
    assert confidences == confidences[:1] * 5
    outside, *shares = (letter["reason"] for letter in memory.read("dead-letters"))
    assert "holds nothing of 64x32" in outside
    assert ["not in pixels" in reason for reason in shares] == [True, True]
