"""What only a real broker can show of the worker."""

import time

from harness import answers, cli
from in_memory import FRAMES, MODEL, NOISE, frame
from stream_tta.adaptation.sensor import Sensor
from stream_tta.redis_client import redis_key
from stream_tta.transport.kafka_log import KafkaLog
from stream_tta.worker import scheduler


def send(line, start, stop):
    line.send("frames", *((b"cam", value) for value in FRAMES[start:stop]))


def saved(line):
    return [manifest.offset for manifest in line.latest_snapshots(1)]


def test_the_clients_are_made_anew_whenever_a_call_fails(line, expected, fail, no_pauses):
    faults = [(step, moment) for step in ("poll", "commit") for moment in ("before", "after")]
    with line.working(**MODEL, snapshot_interval=0) as wait:
        wait(lambda: saved(line) == [0])
        for number, (step, moment) in enumerate(faults, start=1):
            failures = fail(KafkaLog, step, moment)
            if step == "poll":  # or one that is under way could take the frames, and not fail
                wait(lambda own=failures: own.calls)
            send(line, 6 * number - 6, 6 * number)
            wait(lambda end=6 * number: saved(line) == [end])
            assert failures.count == 1
    assert answers(line.read("predictions")) == answers(line.streamed(1)) == expected


def test_stopping_snapshots_commits_and_leaves(line, expected):
    send(line, 0, 10)
    process = line.start("worker", **MODEL, snapshot_interval=1000, session_timeout=200)
    line.wait(lambda: line.count_streamed(1) == 8)
    line.stop(process)
    assert saved(line) == [line.committed()] == [10]
    send(line, 10, 24)
    with line.working(**MODEL) as wait:  # in time only if the first has left the group
        wait(lambda: line.count_streamed(1) == 24)
    assert answers(line.read("predictions")) == expected


def test_a_step_longer_than_the_session_evicts_nobody(line, expected, monkeypatch, caplog):
    def slow(*arguments):
        time.sleep(5)
        return real(*arguments)

    real = Sensor.finish
    monkeypatch.setattr(Sensor, "finish", slow)
    send(line, 0, 4)
    with line.working(**MODEL, session_timeout=2) as wait:
        wait(lambda: line.count_streamed(1) == 4)
    assert answers(line.read("predictions")) == expected[:4]
    assert "Kafka failed" not in caplog.text


def test_a_command_from_the_command_line_follows_the_frames_before_it(line):
    send(line, 0, 4)
    assert cli("sensor", "freeze", "cam", **line.on_kafka).returncode == 0
    send(line, 4, 8)
    with line.working(**MODEL) as wait:
        wait(lambda: line.count_streamed(1) == 8)
    assert [p["state"] for p in line.read("predictions")[::4]] == ["adapting", "frozen"]
    assert [event["event"] for event in line.read("events")] == ["freeze"]


def test_offsets_that_kafka_has_forgotten_are_found_again_after_a_kill(line, expected):
    send(line, 0, 6)
    with line.working(**MODEL) as wait:
        wait(lambda: line.committed() == 6)
    process = line.start("worker", **MODEL, snapshot_interval=1000)
    send(line, 6, 15)
    line.wait(lambda: line.committed() == 15)
    process.kill()
    for _ in range(10):  # so that the last answer is not near the end
        line.abort("predictions", b"cam", b"taken back")
    with line.cluster.session() as admin:
        group = line.cluster.named("workers")
        line.wait(
            lambda: (
                group not in [one["group_id"] for one in admin.list_groups()]
                or not admin.delete_groups([group])
            )
        )
    assert (line.committed(), saved(line)) == (0, [6])
    send(line, 15, 24)
    with line.working(**MODEL) as wait:
        wait(lambda: line.committed() == 24)
    assert answers(line.read("predictions")) == expected
    assert [event["event"] for event in line.read("events")] == ["offsets_restored"]


def test_a_frames_topic_that_was_made_again_is_not_taken_for_the_old(line):
    send(line, 0, 4)
    with line.working(**MODEL) as wait:
        wait(lambda: line.committed() == 4)
    with line.cluster.session() as admin:
        admin.delete_topics([topic := line.cluster.named("frames")])
        line.wait(lambda: topic not in admin.list_topics() and line.committed() == 0)
    send(line, 0, 8)
    assert "ahead of Kafka's 0" in cli("worker", **line.servers, **MODEL).stderr


def test_a_partition_that_is_added_is_answered_and_scored(line, expected):
    line.start("evaluator")
    send(line, 0, 4)
    with line.working(**MODEL) as wait:
        wait(lambda: line.status()["answered"] == 4)
        with line.cluster.session() as admin:
            admin.create_partitions({line.cluster.named("frames"): 2})
        time.sleep(0.5)
        with line.producer() as producer:  # not the harness's, which would grow the others itself
            for value in FRAMES[:4]:
                producer.send(line.cluster.named("frames"), value, b"new", partition=1)
        wait(lambda: line.count_streamed(2) == 8)
        wait(lambda: line.status()["answered"] == 8)
    assert [event["event"] for event in line.read("events")] == ["partitions_added"]


def test_dead_letters_are_in_status_and_doctor(line):
    line.send("frames", (b"gate", b"junk"), (b"gate", b"[]"), (b"yard", b""))
    with line.working(**MODEL) as wait:
        wait(lambda: line.committed() == 3)
    assert line.status()["dead_letters"] == [
        {"sensor": "gate", "reason": "undecodable", "count": 2},
        {"sensor": "yard", "reason": "empty value", "count": 1},
    ]
    for command in ("status", "doctor"):
        shown = " ".join(cli(command, **line.servers).stdout.split())
        assert "Dead letters: 3, of which 2 from 'gate' (undecodable)" in shown


def test_a_paused_partition_loses_nothing(line, expected, monkeypatch):
    """A round takes one record, so the second lot is sent while the first is in hand."""
    paused, pause = [], KafkaLog.pause
    monkeypatch.setattr(scheduler, "ROUND_SECONDS", 0)
    monkeypatch.setattr(scheduler, "TURN_SECONDS", 0)
    monkeypatch.setattr(KafkaLog, "pause", lambda *given: paused.append(pause(*given)))
    send(line, 0, 16)
    with line.working(**MODEL) as wait:
        wait(lambda: paused)
        send(line, 16, 24)
        wait(lambda: line.count_streamed(1) == 24)
    assert answers(line.read("predictions")) == expected


def test_skipped_frames_stay_skipped_when_the_models_are_rebuilt(line):
    line.send("frames", *((b"cam", frame(one, str(n), 1000 * n)) for n, one in enumerate(NOISE)))
    with line.working(**MODEL | {"mode": "live"}, max_staleness=3) as wait:
        wait(lambda: any(one["id"] == "23" for one in line.streamed(1)))
    streamed, models = line.streamed(1), line.models(1)
    line.redis.delete(*line.redis.keys(redis_key(line.name, 0, "*")))
    with line.working(**MODEL | {"mode": "live"}) as wait:
        wait(lambda: line.count_streamed(1) >= len(streamed))
    assert (line.streamed(1), line.models(1)) == (streamed, models)
    skipped = [id for event in line.read("events") for id in event["ids"]]
    assert skipped
    assert sorted(map(int, skipped + [p["id"] for p in line.read("predictions")])) == [*range(24)]
