"""A pipeline's topics: finding them, checking them, and creating what is missing."""

import logging
import time
from collections.abc import Collection
from contextlib import closing
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from stream_tta.errors import UsageError, nearest_name, unknown_name
from stream_tta.transport.cluster import CONNECT_SECONDS, REQUEST_SECONDS, Cluster, denied, may_join
from stream_tta.transport.diagnosis import KafkaFaultError
from stream_tta.transport.log import Group, LogError, Origin, Topic
from stream_tta.transport.records import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

_SIZES = (MAX_MESSAGE_BYTES, 8 * 2**20, 4 * 2**20, 2 * 2**20, None)
"""For a frame, as asked for in turn. Managed services cap it. None is the broker's own 1 MiB."""


class Survey(NamedTuple):
    partitions: dict[Topic, int]
    """Of the topics that exist."""
    rights: dict[Topic, set[str]]
    """What we may do with each of those."""
    missing: list[Topic]
    hidden: list[Topic]
    """We may not even ask whether these exist."""
    ids: dict[Topic, str]
    replicas: dict[Topic, int]


# For some seconds after a broker dies, the cluster still lists it, and a request may go there.
_past_dead_brokers = retry(
    retry=retry_if_exception_type(errors.RetriableError),
    wait=wait_fixed(0.05),
    stop=stop_after_delay(CONNECT_SECONDS),
    reraise=True,
)


@_past_dead_brokers
def survey(cluster: Cluster, admin: Any) -> Survey:
    cluster.find_frames_topic(admin)
    topics = {cluster.named(topic): topic for topic in Topic}
    found = Survey({}, {}, [], [], {}, {})
    for entry in admin.describe_topics(list(topics)):
        topic = topics[entry["name"]]
        if entry["partitions"]:
            found.partitions[topic] = len(entry["partitions"])
            found.rights[topic] = set(entry["authorized_operations"] or ())
            found.ids[topic] = str(entry.get("topic_id") or "")
            found.replicas[topic] = min(len(one["replica_nodes"]) for one in entry["partitions"])
        elif entry["error_code"] == errors.TopicAuthorizationFailedError.errno:
            found.hidden.append(topic)
        elif topic is Topic.FRAMES and cluster.frames_topic:
            raise _no_such_topic(admin, "--frames-topic", cluster.frames_topic)
        else:
            found.missing.append(topic)
    return found


def _no_such_topic(admin: Any, flag: str, name: str) -> KafkaFaultError:
    hint = nearest_name(name, admin.list_topics())
    return KafkaFaultError("Topics", f"Kafka has no topic {name!r}, which {flag} names.{hint}")


@_past_dead_brokers
def check_predictions_topic(cluster: Cluster, admin: Any) -> None:
    """The user's own, if there is one."""
    if (name := cluster.predictions_topic) is None:
        return
    if name in map(cluster.named, Topic):
        raise KafkaFaultError(
            "Topics", f"The pipeline uses {name}. Give another --predictions-topic."
        )
    (entry,) = admin.describe_topics([name])
    if entry["error_code"] == errors.UnknownTopicOrPartitionError.errno:
        raise _no_such_topic(admin, "--predictions-topic", name)
    if not entry["partitions"] or "WRITE" not in (entry["authorized_operations"] or ["WRITE"]):
        raise denied(PermissionError(f"to write to {name}"))


def may_read(cluster: Cluster, topic: Topic) -> bool:
    with cluster.session() as admin:
        return "READ" in survey(cluster, admin).rights.get(topic, ())


def ensure_topics(
    cluster: Cluster,
    partitions: int,
    needed: Collection[Topic] = tuple(Topic),
    group: Group | None = None,
) -> int:
    """Create the missing topics, like those that exist, and return the needed ones' partitions.

    A group that we may not join is refused now: a client would only retry for ever.
    """
    with cluster.session() as admin:
        if group is Group.WORKERS:
            check_predictions_topic(cluster, admin)
        found = _complete(cluster, admin, partitions)
        _check_visible(cluster, found, needed)
        for warning in check_topics(cluster, admin, found):
            log.warning("%s", warning)
        if group and not may_join(cluster, admin, group):
            raise denied(PermissionError(f"to join the group {cluster.named(group)}"))
    return common_partitions(cluster, found, needed)


def follow_frames_topic(cluster: Cluster) -> Origin:
    """For a worker in mid-run: give the other topics any partitions that the frames have gained."""
    with closing(KafkaAdminClient(**cluster.client_options())) as admin:
        if Topic.FRAMES not in (found := survey(cluster, admin)).partitions:
            raise LogError(f"the topic {cluster.named(Topic.FRAMES)} is gone")
        if _short(found):
            found = _complete(cluster, admin, 0)
    return Origin(found.ids[Topic.FRAMES], found.partitions[Topic.FRAMES])


def _short(found: Survey) -> list[Topic]:
    wanted = found.partitions.get(Topic.FRAMES, 0)
    return [topic for topic, count in found.partitions.items() if count < wanted]


def _complete(cluster: Cluster, admin: Any, partitions: int) -> Survey:
    deadline = time.monotonic() + REQUEST_SECONDS
    while (found := survey(cluster, admin)).missing or _short(found):
        if time.monotonic() > deadline:
            raise KafkaFaultError("Topics", "The new topics have not appeared. Try again.")
        count = max(found.partitions.values(), default=partitions)
        if found.missing:
            create_topics(cluster, admin, found.missing, count)
        else:
            grow_topics(cluster, admin, found)
        time.sleep(0.1)
    return found


@_past_dead_brokers
def check_topics(cluster: Cluster, admin: Any, found: Survey) -> list[str]:
    """Refuse topics that lose records by design, and return warnings of lesser risks."""
    names = {cluster.named(topic): topic for topic in found.partitions}
    asked = [ConfigResource("TOPIC", n, ["cleanup.policy", "max.message.bytes"]) for n in names]
    configs = admin.describe_configs(asked, config_filter="all")["topic"] if asked else {}
    warnings = []
    for name, config in configs.items():
        if "compact" in config.get("cleanup.policy", {}).get("value", ""):
            raise KafkaFaultError(
                "Topics",
                f"{name} has cleanup.policy=compact, so Kafka deletes all but each sensor's latest "
                "record. Set it to delete.",
            )
        size = int(config.get("max.message.bytes", {}).get("value", MAX_MESSAGE_BYTES))
        if names[name] is Topic.FRAMES and size < MAX_MESSAGE_BYTES:
            warnings.append(size_warning(name, size))
    frames, labels = (found.partitions.get(topic, 0) for topic in (Topic.FRAMES, Topic.LABELS))
    if cluster.frames_topic and 0 < frames < labels:
        warnings.append(
            f"{cluster.named(Topic.LABELS)} has more partitions than {cluster.frames_topic}. "
            "A producer of labels must itself choose the partition that has their frames. For a "
            "new pipeline, take another --name, and give --frames-topic to each role."
        )
    if unread := [name for name, config in configs.items() if not config]:
        warnings.append(
            f"Without the right DESCRIBE_CONFIGS, {unread[0]} may be compacted for all we can see. "
            "Grant it, or check that each topic's cleanup.policy is delete."
        )
    if 1 in found.replicas.values() and (brokers := count_brokers(admin)) > 1:
        warnings.append(replica_warning(brokers))
    return warnings


@_past_dead_brokers
def count_brokers(admin: Any) -> int:
    return len(admin.describe_cluster()["brokers"])


def size_warning(topic: str, size: int) -> str:
    return f"{topic} takes frames of up to {size / 2**20:.1f} MiB, which is its max.message.bytes."


def replica_warning(brokers: int) -> str:
    return (
        f"A topic has one replica, on a cluster of {brokers} brokers: the loss of one broker stops "
        "its sensors. Create the topics with a replication factor of 2 or more."
    )


def count_partitions(cluster: Cluster, needed: Collection[Topic] = ()) -> int:
    """For commands that only look: a pipeline that does not exist is an error."""
    with cluster.session() as admin:
        found = survey(cluster, admin)
        _check_visible(cluster, found, needed if found.partitions else tuple(Topic))
        if found.partitions and not set(needed) & set(found.missing):
            return common_partitions(cluster, found, needed)
        suffix = f".{Topic.FRAMES}"
        names = sorted(t.removesuffix(suffix) for t in admin.list_topics() if t.endswith(suffix))
    if names and not found.partitions:
        raise unknown_name("pipeline", cluster.settings.name, names)
    raise UsageError(
        f"Kafka has no topic {cluster.named(found.missing[0])}. "
        "Start 'stream-tta produce' or 'stream-tta worker' first."
    )


def common_partitions(cluster: Cluster, found: Survey, needed: Collection[Topic] = ()) -> int:
    """Those that all the needed topics have. A user's frames topic may have fewer than ours."""
    counts = found.partitions
    ours = {
        n for topic, n in counts.items() if topic is not Topic.FRAMES or not cluster.frames_topic
    }
    if len(ours) > 1:
        listed = ", ".join(f"{cluster.named(t)} has {n}" for t, n in found.partitions.items())
        raise KafkaFaultError(
            "Topics",
            f"The topics need equally many partitions, but {listed}. Add those that are lacking.",
        )
    return min(counts[topic] for topic in needed) if needed else max(counts.values())


def _check_visible(cluster: Cluster, found: Survey, needed: Collection[Topic]) -> None:
    if hidden := [cluster.named(topic) for topic in found.hidden if topic in needed]:
        raise KafkaFaultError(
            "Permission",
            f"Kafka denies permission to see {', '.join(hidden)}. "
            "Check --name; 'stream-tta doctor' lists the rights to grant.",
        )


def create_topics(
    cluster: Cluster, admin: Any, topics: list[Topic], partitions: int, *, trial: bool = False
) -> list[str]:
    """Returns warnings, as `check_topics` would. A trial changes nothing."""
    warnings = set()
    for topic in topics:
        name = cluster.named(topic)
        for size in _SIZES if topic is Topic.FRAMES else (None,):
            configs = {"cleanup.policy": "delete"} | (
                {"max.message.bytes": f"{size}"} if size else {}
            )
            wanted = {name: {"num_partitions": partitions, "configs": configs}}
            (entry,) = admin.create_topics(wanted, validate_only=trial, raise_errors=False)[
                "topics"
            ]
            if entry["error_code"] in (0, errors.TopicAlreadyExistsError.errno):  # roles may race
                break
        else:
            raise KafkaFaultError(
                "Topics",
                f"The topic {name} is missing, and Kafka will not create it "
                f"({_cause(entry['error_code'], entry.get('error_message'))}). "
                f"Have {', '.join(map(cluster.named, topics))} created, "
                f"with {partitions} partitions each.",
            )
        if topic is Topic.FRAMES and size != MAX_MESSAGE_BYTES:
            warnings.add(size_warning(name, size or 2**20))
        if entry.get("replication_factor") == 1 and (brokers := count_brokers(admin)) > 1:
            warnings.add(replica_warning(brokers))
    return sorted(warnings)


def grow_topics(cluster: Cluster, admin: Any, found: Survey) -> None:
    count, names = found.partitions[Topic.FRAMES], list(map(cluster.named, _short(found)))
    for result in admin.create_partitions(dict.fromkeys(names, count), raise_errors=False).results:
        if result.error_code == 0:
            log.warning("%s now has %d partitions, as the frames topic has.", result.name, count)
        elif result.error_code != errors.InvalidPartitionsError.errno:  # or another was quicker
            raise KafkaFaultError(
                "Topics",
                f"{cluster.named(Topic.FRAMES)} has {count} partitions, and Kafka will not give "
                f"the other topics as many ({_cause(result.error_code, result.error_message)}). "
                f"Have {', '.join(names)} raised to {count}.",
            )


def _cause(code: int, message: str | None) -> str:
    return str(message or errors.for_code(code).__name__).rstrip(".")
