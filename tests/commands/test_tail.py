import json

from harness import assert_refused, cli
from stream_tta.prediction import Prediction


def prediction(number, answer=0):
    fields = {"sensor": "cam", "time": 0, "confidence": 1.0, "frozen_label": 1, "model_version": 0}
    return b"cam", Prediction(id=str(number), label=answer, **fields).pack()


def test_tail_prints_committed_records_of_any_kind_as_json(pipeline):
    pipeline.send("predictions", prediction(7), (b"cam", b"\xc1junk"), (b"cam", None))
    pipeline.abort("predictions", *prediction(8))
    lines = cli("tail", "predictions", **pipeline.on_kafka).stdout.splitlines()
    first, junk, null = map(json.loads, lines)
    assert (first["id"], first["record"]["key"], first["record"]["offset"]) == ("7", "cam", 0)
    assert (junk["value"], null["value"]) == ({"bytes": 5}, None)
    assert_refused(cli("tail", "event", **pipeline.on_kafka), "Did you mean 'events'")
