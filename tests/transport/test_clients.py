"""The Kafka clients' deadlines, codecs and settings."""

import time
from contextlib import closing

import pytest
from kafka import KafkaProducer

import servers
from harness import cli
from stream_tta.transport.deadline import within
from stream_tta.transport.log import LogError
from stream_tta.transport.records import Frame, Label
from stream_tta.transport.topics import ensure_topics


def test_a_call_that_hangs_is_abandoned():
    with pytest.raises(LogError, match="no answer"):
        within(0.05, lambda: time.sleep(60))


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


def test_a_session_timeout_that_the_broker_refuses_is_named(
    native_servers, redis_url, tmp_path, free_port
):
    strict = {"group.min.session.timeout.ms": "6000"}
    broker = servers.kafka_server(tmp_path, free_port(), free_port(), strict)
    broker.start()
    try:
        place = {"kafka": f"127.0.0.1:{broker.port}", "redis": redis_url, "name": "strict"}
        commands = ("worker", "--bundle", "sample"), ("evaluate",)
        results = [cli(*command, **place, session_timeout=2) for command in commands]
    finally:
        broker.stop(kill=True)
    for result in results:
        assert result.returncode == 2, result.stderr
        assert "--session-timeout" in result.stderr.splitlines()[-1]
