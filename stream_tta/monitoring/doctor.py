"""Checks that the servers can be reached, and will let the roles do their work."""

import uuid
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from pydantic import SecretStr
from redis import RedisError

from stream_tta.errors import UsageError, brief
from stream_tta.redis_client import connect_redis, redis_key
from stream_tta.settings import KafkaSettings
from stream_tta.transport.cluster import Cluster, may_join
from stream_tta.transport.diagnosis import KafkaFaultError
from stream_tta.transport.log import Group, LogError, Topic
from stream_tta.transport.topics import Survey, common_partitions, survey
from stream_tta.transport.transactions import Transactions


class Finding(NamedTuple):
    check: str
    sound: bool
    detail: str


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
            yield _topics(cluster, admin, found)
        lacking = list(_lacking_rights(cluster, admin, found))
    if lacking:
        yield Finding("Permission", False, f"For all three roles, grant: {'; '.join(lacking)}.")
    else:
        yield Finding("Permission", True, "Topics, groups and transactions are open to this user.")


def _topics(cluster: Cluster, admin: Any, found: Survey) -> Finding:
    count = common_partitions(cluster, found) if found.partitions else 1
    if not found.missing:
        return Finding("Topics", True, f"The topics have {count} partitions each.")
    wanted = {cluster.named(topic): {"num_partitions": count} for topic in found.missing}
    trial = admin.create_topics(wanted, validate_only=True, raise_errors=False)["topics"]
    if any(entry["error_code"] for entry in trial):
        fix = "This user cannot create them: have them created, with equally many partitions."
        return Finding("Topics", False, f"Missing: {', '.join(wanted)}. {fix}")
    return Finding("Topics", True, f"Missing: {', '.join(wanted)}. The first role creates them.")


def _lacking_rights(cluster: Cluster, admin: Any, found: Survey) -> Iterator[str]:
    for topic in [*found.hidden, *found.rights]:
        needed = {"WRITE"} if topic in (Topic.EVENTS, Topic.DEAD_LETTERS) else {"READ", "WRITE"}
        if absent := needed - found.rights.get(topic, set()):
            yield f"{' and '.join(sorted(absent))} on the topic {cluster.named(topic)}"
    for group in Group:
        if not may_join(cluster, admin, group):
            yield f"READ on the group {cluster.named(group)}"
    try:
        # An identity of its own: a role's would fence that role.
        with closing(Transactions(cluster, f"worker.{uuid.uuid4().hex}")) as transactions:
            transactions.open()
    except KafkaFaultError:
        yield f"WRITE on transactional ids that begin {cluster.named('')}"


def _redis(client: Any, name: str) -> Iterator[Finding]:
    try:
        client.set(redis_key(name, 0, "doctor"), 1, ex=1)
        yield Finding("Redis", True, "It answers, and takes writes.")
    except RedisError as error:
        fix = "Give it more memory, or this user the keys stream-tta:*."
        yield Finding("Redis", False, f"It refuses writes ({brief(error)}). {fix}")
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
