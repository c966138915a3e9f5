"""The producer, the evaluator's driver and `tail`, on real servers."""

import json
import time
from contextlib import closing

import msgpack
import pytest
from kafka import KafkaProducer

import servers
from harness import assert_refused, cli
from stream_tta.evaluator.waiting import LEAD
from stream_tta.pipeline.replay import opening_record, to_records
from stream_tta.redis_client import redis_key
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import StreamSettings
from stream_tta.transport.deadline import within
from stream_tta.transport.log import LogError, Topic
from stream_tta.transport.reading import read_topic
from stream_tta.transport.records import Frame, Label, Prediction
from stream_tta.transport.topics import ensure_topics


def label(number):
    return b"cam", Label(id=str(number), truth=0).pack()


def prediction(number, answer=0):
    fields = {"sensor": "cam", "time": 0, "confidence": 1.0, "frozen_label": 1, "model_version": 0}
    return b"cam", Prediction(id=str(number), label=answer, **fields).pack()


def abort(pipeline, topic, key, value):
    with closing(
        KafkaProducer(**pipeline.cluster.client_options(), transactional_id=pipeline.name)
    ) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(pipeline.cluster.named(topic), value, key).get(30)
        producer.abort_transaction()


def test_a_call_that_hangs_is_abandoned():
    with pytest.raises(LogError, match="no answer"):
        within(0.05, lambda: time.sleep(60))


def test_a_killed_producer_resumes_without_a_gap_or_a_repeat(pipeline):
    settings = {"data": "sample", "per_segment": 20, "sensors": 2, "seed": 3}
    ensure_topics(pipeline.cluster, 1)
    for _ in range(2):
        before = pipeline.cluster.end_offsets(Topic.FRAMES, 1)[0]
        producer = pipeline.start("producer", **settings, rate=60, resume=True)
        pipeline.wait(lambda b=before: pipeline.cluster.end_offsets(Topic.FRAMES, 1)[0] > b + 20)
        producer.kill()
    assert len(pipeline.read("labels")) < 600
    assert_refused(
        cli("produce", **pipeline.on_kafka, **settings | {"seed": 4}, resume=True), "--seed 3"
    )
    pipeline.produce(**settings, resume=True)
    pipeline.produce(**settings, resume=True)

    stream = Stream(StreamSettings(**settings))
    expected = [opening_record(stream), *to_records(s for group in stream.play() for s in group)]
    for topic in (Topic.FRAMES, Topic.LABELS):
        sent = [record.value for record in read_topic(pipeline.cluster, topic)]
        assert sent == [record.value for record in expected if record.topic == topic]


def test_resume_refuses_a_name_with_foreign_frames(pipeline):
    pipeline.send("frames", (b"cam", b"x"))
    assert_refused(cli("produce", **pipeline.on_kafka, data="sample", resume=True), "no replay")


def test_the_evaluator_holds_early_labels_back_and_counts_nothing_aborted(pipeline):
    count = 3 * LEAD
    pipeline.send("labels", *map(label, range(count)))
    abort(pipeline, "predictions", *prediction(0, answer=5))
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


def test_predictions_wait_for_unread_labels_but_not_for_absent_ones(pipeline):
    # Labels so bulky that the predictions would pass the horizon before they were all fetched.
    bulky = [(b"cam", msgpack.packb({"version": 1, "id": "x", "truth": 0, "note": bytes(900_000)}))]
    pipeline.send("labels", *bulky * 60, label(0))
    abort(pipeline, "labels", *label(1))  # the topic ends in a marker
    pipeline.send("predictions", *map(prediction, range(30_000)))
    pipeline.start("evaluator", horizon=20_000)
    pipeline.wait(lambda: pipeline.status()["answered"] == 30_000)
    assert pipeline.status()["frames"] == 1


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


def test_compressed_records_reach_worker_and_evaluator(pipeline):
    pipeline.start("worker", bundle="sample", method="source", batch_size=1)
    pipeline.start("evaluator")
    ensure_topics(pipeline.cluster, 6)
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        frame = Frame(id=str(number), shape=[32, 32, 3], image=bytes(3072)).pack()
        roomy = Label(id=str(number), truth=0, domain="a" * 200).pack()
        with closing(
            KafkaProducer(**pipeline.cluster.client_options(), compression_type=codec)
        ) as producer:
            for topic, value in (("frames", frame), ("labels", roomy)):
                producer.send(pipeline.cluster.named(topic), value, b"cam").get(30)
    assert pipeline.wait_for_scored(4)["bad_records"] == 0


def test_totals_from_another_log_are_refused(pipeline):
    pipeline.send("labels", label(0))
    evaluator = pipeline.start("evaluator")
    pipeline.wait(lambda: pipeline.status()["waiting_labels"])
    pipeline.stop(evaluator)
    other = pipeline.name + "-again"
    for key in pipeline.redis.scan_iter(f"*{pipeline.name}/*"):
        pipeline.redis.copy(key, key.replace(pipeline.name.encode(), other.encode()))
    assert_refused(cli("evaluate", **pipeline.servers | {"name": other}), "ahead of Kafka")


def test_tail_prints_committed_records_of_any_kind_as_json(pipeline):
    pipeline.send("predictions", prediction(7), (b"cam", b"\xc1junk"), (b"cam", None))
    abort(pipeline, "predictions", *prediction(8))
    lines = cli("tail", "predictions", **pipeline.on_kafka).stdout.splitlines()
    first, junk, null = map(json.loads, lines)
    assert (first["id"], first["record"]["key"], first["record"]["offset"]) == ("7", "cam", 0)
    assert (junk["value"], null["value"]) == ({"bytes": 5}, None)
    assert_refused(cli("tail", "event", **pipeline.on_kafka), "Did you mean 'events'")


@pytest.mark.parametrize("command", ["worker --bundle sample", "evaluate"])
def test_a_session_timeout_that_the_broker_refuses_is_named(
    command, native_servers, redis_url, tmp_path, free_port
):
    strict = {"group.min.session.timeout.ms": "6000"}
    broker = servers.kafka_server(tmp_path, free_port(), free_port(), strict)
    broker.start()
    try:
        place = {"kafka": f"127.0.0.1:{broker.port}", "redis": redis_url, "name": "strict"}
        result = cli(*command.split(), **place, session_timeout=2)
    finally:
        broker.stop(kill=True)
    assert result.returncode == 2, result.stderr
    assert "--session-timeout" in result.stderr.splitlines()[-1]
