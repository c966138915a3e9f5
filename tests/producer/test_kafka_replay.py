from harness import assert_refused, cli
from stream_tta.producer.records import opening_record, to_records
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import StreamSettings
from stream_tta.transport.log import Topic
from stream_tta.transport.reading import read_topic
from stream_tta.transport.topics import ensure_topics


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
