"""A pipeline's topics: finding them, and creating those that are missing."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

from kafka import errors
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from stream_tta.errors import UsageError, unknown_name
from stream_tta.transport.cluster import CONNECT_SECONDS, REQUEST_SECONDS, Cluster, denied, may_join
from stream_tta.transport.diagnosis import KafkaFaultError
from stream_tta.transport.log import Group, Topic
from stream_tta.transport.records import MAX_RECORD_BYTES


class Survey(NamedTuple):
    partitions: dict[Topic, int]
    """Of the topics that exist."""
    rights: dict[Topic, set[str]]
    """What we may do with each of those."""
    missing: list[Topic]
    hidden: list[Topic]
    """We may not even ask whether these exist."""


# For some seconds after a broker dies, the cluster still lists it, and a request may go there.
@retry(
    retry=retry_if_exception_type(errors.RetriableError),
    wait=wait_fixed(0.05),
    stop=stop_after_delay(CONNECT_SECONDS),
    reraise=True,
)
def survey(cluster: Cluster, admin: Any) -> Survey:
    topics = {cluster.named(topic): topic for topic in Topic}
    found = Survey({}, {}, [], [])
    for entry in admin.describe_topics(list(topics)):
        topic = topics[entry["name"]]
        if entry["partitions"]:
            found.partitions[topic] = len(entry["partitions"])
            found.rights[topic] = set(entry["authorized_operations"] or ())
        elif entry["error_code"] == errors.TopicAuthorizationFailedError.errno:
            found.hidden.append(topic)
        else:
            found.missing.append(topic)
    return found


def ensure_topics(
    cluster: Cluster,
    partitions: int,
    needed: Collection[Topic] = tuple(Topic),
    group: Group | None = None,
) -> int:
    """Create the missing topics, like those that exist, and return how many partitions each has.

    A group that we may not join is refused now: a client would only retry for ever.
    """
    with cluster.session() as admin:
        deadline = time.monotonic() + REQUEST_SECONDS
        while (found := survey(cluster, admin)).missing:
            if time.monotonic() > deadline:
                raise KafkaFaultError("Topics", "The new topics have not appeared. Try again.")
            _create(
                cluster, admin, found.missing, next(iter(found.partitions.values()), partitions)
            )
            time.sleep(0.1)
        _check_visible(cluster, found, needed)
        if group and not may_join(cluster, admin, group):
            raise denied(PermissionError(f"to join the group {cluster.named(group)}"))
    return common_partitions(cluster, found)


def count_partitions(cluster: Cluster, needed: Collection[Topic] = ()) -> int:
    """For commands that only look: a pipeline that does not exist is an error."""
    with cluster.session() as admin:
        found = survey(cluster, admin)
        _check_visible(cluster, found, needed if found.partitions else tuple(Topic))
        if found.partitions and not set(needed) & set(found.missing):
            return common_partitions(cluster, found)
        suffix = f".{Topic.FRAMES}"
        names = sorted(t.removesuffix(suffix) for t in admin.list_topics() if t.endswith(suffix))
    if names and not found.partitions:
        raise unknown_name("pipeline", cluster.settings.name, names)
    raise UsageError(
        f"Kafka has no topic {cluster.named(found.missing[0])}. "
        "Start 'stream-tta produce' or 'stream-tta worker' first."
    )


def common_partitions(cluster: Cluster, found: Survey) -> int:
    (count, *others) = set(found.partitions.values())
    if others:
        listed = ", ".join(f"{cluster.named(t)} has {n}" for t, n in found.partitions.items())
        raise KafkaFaultError(
            "Topics", f"The topics need equally many partitions, but {listed}. Use another --name."
        )
    return count


def _check_visible(cluster: Cluster, found: Survey, needed: Collection[Topic]) -> None:
    if hidden := [cluster.named(topic) for topic in found.hidden if topic in needed]:
        raise KafkaFaultError(
            "Permission",
            f"Kafka denies permission to see {', '.join(hidden)}. "
            "Check --name; 'stream-tta doctor' lists the rights to grant.",
        )


def _create(cluster: Cluster, admin: Any, topics: list[Topic], partitions: int) -> None:
    wanted: dict[str, dict[str, Any]] = {
        cluster.named(topic): {"num_partitions": partitions} for topic in topics
    }
    if frames := wanted.get(cluster.named(Topic.FRAMES)):  # Kafka's own limit is 1 MiB
        frames["configs"] = {"max.message.bytes": str(MAX_RECORD_BYTES + 2**16)}
    for entry in admin.create_topics(wanted, raise_errors=False)["topics"]:
        if entry["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):  # roles may race
            cause = entry.get("error_message") or errors.for_code(entry["error_code"]).__name__
            raise KafkaFaultError(
                "Topics",
                f"The topic {entry['name']} is missing, and Kafka will not create it "
                f"({cause.rstrip('.')}). Have {', '.join(wanted)} created, "
                f"with {partitions} partitions each.",
            )
