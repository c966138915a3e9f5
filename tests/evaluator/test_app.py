"""The evaluator on real servers."""

import time

import msgpack

from harness import assert_refused, cli
from stream_tta.evaluator.waiting import LEAD
from stream_tta.prediction import Prediction
from stream_tta.redis_client import redis_key
from stream_tta.transport.records import Label
from stream_tta.transport.topics import ensure_topics


def label(number):
    return b"cam", Label(id=str(number), truth=0).pack()


def prediction(number, answer=0, **more):
    fields = {"sensor": "cam", "time": 0, "confidence": 1.0, "frozen_label": 1, "model_version": 0}
    return b"cam", Prediction(id=str(number), label=answer, **fields, **more).pack()


def test_the_evaluator_holds_early_labels_back_and_counts_nothing_aborted(pipeline):
    count = 3 * LEAD
    pipeline.send("labels", *map(label, range(count)))
    pipeline.abort("predictions", *prediction(0, answer=5))
    evaluator = pipeline.start("evaluator")
    pipeline.wait(lambda: pipeline.status()["waiting_labels"] >= LEAD)
    pipeline.send("predictions", prediction(0))
    assert pipeline.wait_for_scored(1)["waiting_labels"] < 2 * LEAD

    evaluator.kill()
    pipeline.send("predictions", *map(prediction, range(1, count)))
    pipeline.start("evaluator")
    status = pipeline.wait_for_scored(count)
    assert [status[key] for key in ("frames", "answered", "error", "waiting_labels")] == [
        count,
        count,
        0,
        0,
    ]


def bulky_labels(count):
    """Each takes a fetch of its own, so the predictions arrive before the labels behind them."""
    note = {"version": 1, "id": "x", "truth": 0, "note": bytes(900_000)}
    return [(b"cam", msgpack.packb(note))] * count


def test_predictions_wait_for_unread_labels_but_not_for_absent_ones(pipeline):
    pipeline.send("labels", *bulky_labels(60), label(0))
    pipeline.abort("labels", *label(1))  # the topic ends in a marker
    pipeline.send("predictions", *map(prediction, range(30_000)))
    pipeline.start("evaluator", horizon=20_000)
    pipeline.wait(lambda: pipeline.status()["answered"] == 30_000)
    assert pipeline.status()["frames"] == 1


def test_a_backlog_raises_no_alert_that_its_labels_refute(pipeline):
    pipeline.send("labels", *bulky_labels(10), *map(label, range(200)))
    pipeline.send("predictions", *(prediction(n, risk=0.5, risk_margin=0.2) for n in range(200)))
    pipeline.start("evaluator")
    assert pipeline.wait_for_scored(200)["alerts"] == []
    pipeline.send("predictions", *(prediction(n, risk=0.99) for n in range(200, 500)))
    assert [one["kind"] for one in pipeline.wait(lambda: pipeline.status()["alerts"])] == ["error"]


def test_an_older_account_from_a_former_owner_is_put_right(pipeline):
    ensure_topics(pipeline.cluster, 1)
    key = redis_key(pipeline.name, 0, "evaluator")
    pipeline.start("evaluator")
    pipeline.send("labels", label(0), label(1))
    pipeline.send("predictions", prediction(0))
    pipeline.wait_for_scored(1)
    older = pipeline.redis.hgetall(key)
    pipeline.send("predictions", prediction(1))
    pipeline.wait_for_scored(2)
    pipeline.redis.hset(key, mapping=older)
    assert pipeline.wait_for_scored(2, seconds=20)["answered"] == 2


def test_totals_from_another_log_are_refused(pipeline):
    pipeline.send("labels", label(0))
    evaluator = pipeline.start("evaluator")
    pipeline.wait(lambda: pipeline.status()["waiting_labels"])
    pipeline.stop(evaluator)
    other = pipeline.name + "-again"
    for key in pipeline.redis.scan_iter(f"*{pipeline.name}/*"):
        pipeline.redis.copy(key, key.replace(pipeline.name.encode(), other.encode()))
    assert_refused(cli("evaluate", **pipeline.servers | {"name": other}), "ahead of Kafka")


def test_stopping_while_kafka_is_down_is_clean(on_own_servers, own_broker):
    evaluator = (pipeline := on_own_servers).start("evaluator")
    pipeline.send("predictions", prediction(0))
    pipeline.wait(lambda: pipeline.status()["answered"])
    own_broker.stop(kill=True)
    time.sleep(2)  # until it is trying again
    pipeline.stop(evaluator)
    assert "Traceback" not in pipeline.logs()
