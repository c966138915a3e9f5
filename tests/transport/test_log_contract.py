"""What a worker relies on, of Kafka and of the in-process log alike."""

import time
from contextlib import ExitStack, closing

import pytest
from kafka.admin import MemberToRemove

from stream_tta.transport.kafka_log import KafkaLog
from stream_tta.transport.log import Commit, LogError, Outgoing, Topic
from stream_tta.transport.memory import MemoryLog, MemoryTopics
from stream_tta.transport.reading import read_topic

ANSWER = Outgoing(Topic.PREDICTIONS, b"cam", b"answer", 0)


class InProcess:
    def __init__(self):
        self._topics = MemoryTopics()

    def new_log(self):
        return MemoryLog(self._topics)

    def send(self, *values, abort=False):
        self._topics.append([Outgoing(Topic.FRAMES, b"cam", v) for v in values], abort=abort)

    def delete_before(self, offset):
        self._topics.delete_before(Topic.FRAMES, 0, offset)

    def evict(self):
        self._topics.owner = None

    def answers(self):
        return [record.value for record in self._topics.read(Topic.PREDICTIONS)]


class OnKafka:
    def __init__(self, line, stack):
        self._line, self._stack = line, stack

    def new_log(self):
        return self._stack.enter_context(closing(KafkaLog(self._line.cluster, session=30)))

    def send(self, *values, abort=False):
        if abort:
            self._line.abort("frames", b"cam", *values)
        else:
            self._line.send("frames", *((b"cam", value) for value in values))

    def delete_before(self, offset):
        self._line.delete_frames(0, offset)

    def evict(self):
        group = self._line.cluster.named("workers")
        with self._line.cluster.session() as admin:
            members = admin.describe_groups([group])[group]["members"]
            admin.remove_group_members(group, [MemberToRemove(m["member_id"]) for m in members])

    def answers(self):
        return [record.value for record in read_topic(self._line.cluster, Topic.PREDICTIONS)]


@pytest.fixture(params=["in process", pytest.param("Kafka", marks=pytest.mark.server)])
def broker(request):
    with ExitStack() as stack:
        yield (
            OnKafka(request.getfixturevalue("line"), stack)
            if request.param == "Kafka"
            else InProcess()
        )


def polls(log):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        yield log.poll()
    pytest.fail("timed out")


def join(log):
    assert next(p.assignment for p in polls(log) if p.assignment is not None) == {0}
    return log


def read(log, count):
    records = []
    for polled in polls(log):
        if len(records := [*records, *polled.records]) >= count:
            return [(record.offset, record.value) for record in records]
    return None


def silent(log):
    return not any(log.poll().records for _ in range(3))


def test_a_partition_is_silent_until_sought_and_can_be_rewound_and_paused(broker):
    broker.send(b"a", b"b", b"c")
    log = join(broker.new_log())
    assert silent(log)
    log.seek(0, 1)
    assert read(log, 2) == [(1, b"b"), (2, b"c")]
    log.seek(0, 0)
    assert read(log, 3) == [(0, b"a"), (1, b"b"), (2, b"c")]
    log.pause(0)
    broker.send(b"d")
    assert (silent(log), log.lag({0: 3})) == (True, 1)
    log.seek(0, 3)
    assert read(log, 1) == [(3, b"d")]


def test_a_commit_outlasts_its_member_and_recovering_joins_anew(broker):
    broker.send(b"a", b"b")
    log = join(broker.new_log())
    assert log.committed(0) is None
    log.seek(0, 0)
    log.commit([ANSWER], {0: Commit(1, "note")})
    log.recover()
    assert silent(join(log))
    assert (log.committed(0), broker.answers()) == (Commit(1, "note"), [b"answer"])


def test_aborted_records_take_offsets_and_are_never_read(broker):
    broker.send(b"lost", abort=True)
    broker.send(b"a")
    broker.send(b"lost", abort=True)
    (log := join(broker.new_log())).seek(0, 0)
    records = []
    for polled in polls(log):
        records += polled.records
        if polled.positions and log.lag(polled.positions) == 0:
            break
    assert [record.value for record in records] == [b"a"]
    assert 0 < records[0].offset < polled.positions[0] - 1


def test_reading_what_has_been_deleted_fails(broker):
    broker.send(b"a", b"b", b"c")
    broker.delete_before(2)
    log = join(broker.new_log())
    assert log.earliest(0) == 2
    log.seek(0, 1)
    with pytest.raises(LogError):
        read(log, 1)


def test_a_member_that_has_lost_its_partition_commits_nothing(broker):
    stale = join(broker.new_log())
    broker.evict()
    with pytest.raises(LogError):
        stale.commit([ANSWER._replace(value=b"zombie")], {0: Commit(2)})
    stale.recover()
    heir = join(broker.new_log())
    assert heir.committed(0) is None
    heir.commit([ANSWER], {0: Commit(4)})
    assert (broker.answers(), heir.committed(0)) == ([b"answer"], Commit(4))
