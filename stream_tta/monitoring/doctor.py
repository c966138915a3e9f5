"""Checks that the servers can be reached, and will let the roles do their work."""

import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

from pydantic import SecretStr
from redis import RedisError

from stream_tta.errors import FencedError, StoreError, UsageError, brief
from stream_tta.evaluator.store import TotalsStore
from stream_tta.feeds.redis_store import RedisFeeds, read_pulses
from stream_tta.feeds.store import Posting, Pulse, SensorActivity, StreamEntry, TimelineMark
from stream_tta.redis_client import RedisPartition, connect_redis, redis_key
from stream_tta.settings import KafkaSettings
from stream_tta.snapshots.manifest import SnapshotManifest, describe_dead_letters, list_dead_letters
from stream_tta.snapshots.redis_store import RedisStore, newest_snapshots
from stream_tta.transport.cluster import Cluster, may_join
from stream_tta.transport.diagnosis import KafkaFaultError
from stream_tta.transport.log import Group, LogError
from stream_tta.transport.topics import (
    Survey,
    check_predictions_topic,
    check_topics,
    common_partitions,
    create_topics,
    survey,
)
from stream_tta.transport.transactions import Transactions


class Finding(NamedTuple):
    check: str
    sound: bool
    detail: str
    warning: bool = False
    """Whether it is worth knowing, though sound."""


def examine(settings: KafkaSettings, redis: SecretStr) -> Iterator[Finding]:
    """A check that depends on one that failed is left out."""
    try:
        yield from _kafka(Cluster(settings))
    except KafkaFaultError as fault:
        yield Finding(fault.step, False, str(fault))
    except LogError as error:
        yield Finding("Transactions", False, f"Kafka starts no transaction ({error}). See its log.")
    try:
        with connect_redis(redis) as client:
            yield from _redis(client, settings.name)
    except UsageError as error:
        yield Finding("Redis", False, str(error))


def _kafka(cluster: Cluster) -> Iterator[Finding]:
    settings = cluster.settings
    with cluster.session() as admin:
        found = survey(cluster, admin)
        yield Finding("Connection", True, f"Kafka answers at {settings.kafka}.")
        if settings.uses_tls:
            yield Finding("TLS", True, "The broker's certificate is trusted.")
        if settings.uses_sasl:
            yield Finding("Login", True, f"Logged in as {settings.sasl_username!r}.")
        if found.missing or found.partitions:
            yield from _topics(cluster, admin, found)
        lacking = list(_lacking_rights(cluster, admin, found))
    if lacking:
        yield Finding("Permission", False, f"For all commands, grant: {'; '.join(lacking)}.")
    else:
        yield Finding("Permission", True, "Topics, groups and transactions are open to this user.")


def _topics(cluster: Cluster, admin: Any, found: Survey) -> Iterator[Finding]:
    """Missing ones are asked for as a role would, but only on trial."""
    try:
        count = common_partitions(cluster, found) if found.partitions else 6
        check_predictions_topic(cluster, admin)
        warnings = check_topics(cluster, admin, found)
        warnings += create_topics(cluster, admin, found.missing, count, trial=True)
    except KafkaFaultError as fault:
        yield Finding("Topics", False, str(fault))
        return
    if missing := ", ".join(map(cluster.named, found.missing)):
        yield Finding("Topics", True, f"Missing: {missing}. The first role creates them.")
    else:
        yield Finding("Topics", True, f"The pipeline's topics have {count} partitions each.")
    yield from (Finding("Topics", True, warning, True) for warning in dict.fromkeys(warnings))


def _lacking_rights(cluster: Cluster, admin: Any, found: Survey) -> Iterator[str]:
    for topic in [*found.hidden, *found.rights]:
        if absent := {"READ", "WRITE"} - found.rights.get(topic, set()):
            yield f"{' and '.join(sorted(absent))} on the topic {cluster.named(topic)}"
    for group in Group:
        if not may_join(cluster, admin, group):
            yield f"READ on the group {cluster.named(group)}"
    for kind, commands in (("worker", "worker"), ("operator", "labels and sensor")):
        try:
            # An identity of its own: a role's would fence that role.
            with closing(Transactions(cluster, f"{kind}.{uuid.uuid4().hex}")) as transactions:
                transactions.open()
        except KafkaFaultError:
            yield f"WRITE on transactional ids that begin {cluster.named(kind)}. (for {commands})"


def _try_writing(client: Any, name: str) -> None:
    """All that a worker and an evaluator do, on keys of its own among the pipeline's."""
    partition, mine = RedisPartition(client, name, 0), f"doctor-{uuid.uuid4().hex}"
    partition.key = partial(lambda part: redis_key(name, 0, f"{mine}-{part}"))
    snapshots, feeds = RedisStore(partition), RedisFeeds(partition)
    try:
        snapshots.claim()
        blob = snapshots.write_blob([b"trial"])
        snapshots.publish(SnapshotManifest(offset=0, settings={}, sensors={mine: blob}))
        list(snapshots.read_blob(blob))
        feeds.append([StreamEntry(0, 1, {"id": mine})])
        mark = TimelineMark(kind="event", name=mine, message="", time=None, created=0)
        feeds.post(Posting({mine: b"[]"}, [mark], {mine: SensorActivity()}, Pulse()))
        read_pulses([partition], "worker")
        feeds.posted()
        TotalsStore(client, name).totals(0)
        snapshots.clear()
        snapshots.collect()
        feeds.clear()
    finally:
        with suppress(RedisError):
            client.delete(partition.key("owner"), *client.scan_iter(partition.key("*"), 1000))


def _redis(client: Any, name: str) -> Iterator[Finding]:
    try:
        _try_writing(client, name)
        letters = list_dead_letters(newest_snapshots(client, name).values())
    except (StoreError, FencedError) as error:
        fix = (
            "It needs free memory, and must be a primary. Its user needs the keys stream-tta:*, "
            "and the commands +@read +@write +@transaction +@scripting."
        )
        yield Finding("Redis", False, f"Snapshots would fail ({error}). {fix}")
    else:
        yield Finding("Redis", True, "It takes snapshots and predictions.")
        if letters:
            yield Finding("Frames", True, describe_dead_letters(letters), True)
    try:
        memory = client.info("memory")  # hosted servers often refuse CONFIG GET
    except RedisError as error:
        yield Finding("Eviction", False, f"The policy cannot be read ({brief(error)}). Allow INFO.")
        return
    policy = memory["maxmemory_policy"]
    if policy.startswith("allkeys"):
        detail = "lets Redis delete snapshots and totals when it is full. Set it to noeviction."
        yield Finding("Eviction", False, f"maxmemory-policy {policy} {detail}")
    else:
        yield Finding("Eviction", True, f"maxmemory-policy {policy} leaves our keys alone.")
