"""A pipeline's place in a Kafka cluster: its names, and clients that reach it."""

import ssl
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors
from kafka.admin import MemberToRemove
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.partitioner import murmur2

from stream_tta.errors import UsageError, brief
from stream_tta.settings import KafkaSettings
from stream_tta.transport.diagnosis import KafkaFaultError, diagnose, remaining_fault
from stream_tta.transport.log import Commit, Group, Topic

CONNECT_SECONDS = 4
REQUEST_SECONDS = 10
METADATA_SECONDS = 10
"""Until a client notices partitions that have been added."""
SESSION_REFUSED = "Kafka refuses this --session-timeout. Most brokers want 6 seconds or more."


class Cluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.connection = {
            "bootstrap_servers": settings.kafka.split(","),
            "client_id": "stream-tta",
            "metadata_max_age_ms": 1000 * METADATA_SECONDS,
            **_security_options(settings),
        }
        """What every client is given, of either library."""
        self.frames_topic = self._unless_ours(settings.frames_topic, Topic.FRAMES)
        self.predictions_topic = self._unless_ours(settings.predictions_topic, Topic.PREDICTIONS)
        """The user's own, if any."""
        self._knows_frames = settings.frames_topic is not None

    def _unless_ours(self, name: str | None, topic: Topic) -> str | None:
        return None if name == f"{self.settings.name}.{topic}" else name

    def find_frames_topic(self, admin: Any) -> None:
        """Unless it was given, take the one that the workers read, if Kafka will tell us."""
        if self._knows_frames:
            return
        self._knows_frames, read = True, Counter[str]()
        for topic, commit in self.workers_commits(admin):
            read[topic] += commit.offset
        names = sorted(+read or read.keys() - {self.named(Topic.FRAMES)})
        if len(names) > 1:
            raise UsageError(f"The workers have read {' and '.join(names)}. Give --frames-topic.")
        self.frames_topic = self._unless_ours(names[0], Topic.FRAMES) if names else None

    def workers_commits(self, admin: Any) -> list[tuple[str, Commit]]:
        """Each with its topic, if Kafka will tell us."""
        group = self.named(Group.WORKERS)
        with suppress(errors.KafkaError):
            found = admin.list_group_offsets(group).get(group, {}).items()
            return [(place.topic, Commit(one.offset, one.metadata)) for place, one in found]
        return []

    def named(self, part: str) -> str:
        """The full name of one of the pipeline's topics, groups or transactional ids."""
        return (part == Topic.FRAMES and self.frames_topic) or f"{self.settings.name}.{part}"

    def needs_json(self, topic: Topic) -> bool:
        """A user's own frames topic may have other readers."""
        return topic is Topic.FRAMES and bool(self.frames_topic)

    def place(self, topic: Topic, partition: int) -> TopicPartition:
        return TopicPartition(self.named(topic), partition)

    def client_options(self) -> dict[str, Any]:
        """What every kafka-python client is given."""
        return {
            **self.connection,
            "bootstrap_timeout_ms": 1000 * CONNECT_SECONDS,
            "request_timeout_ms": 1000 * REQUEST_SECONDS,
            "reconnect_backoff_max_ms": 1000,
        }

    def consumer(
        self,
        group: str | None = None,
        *,
        skip_deleted: bool = False,
        session: float = 10,
        fetch_bytes: int = 2**20,
    ) -> Any:
        """A consumer that sees only committed records, and commits nothing itself."""
        return KafkaConsumer(
            **self.client_options(),
            group_id=group and self.named(group),
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="earliest" if skip_deleted else "none",
            allow_auto_create_topics=False,
            **heartbeat_options(session),
            # To move a partition costs a restore.
            partition_assignment_strategy=(StickyPartitionAssignor,),
            # Heartbeats show that a member lives. Slow work must not get it evicted.
            max_poll_interval_ms=3_600_000,
            fetch_max_wait_ms=200,
            max_partition_fetch_bytes=fetch_bytes,
            metrics_enabled=False,
        )

    @contextmanager
    def session(self, connect: Callable[[], Any] | None = None) -> Iterator[Any]:
        """A client for a command's start, when any fault is named at once. By default, an admin."""
        client = self._connected(connect or (lambda: KafkaAdminClient(**self.client_options())))
        try:
            with closing(client):
                yield client
        except errors.AuthorizationError as error:
            raise denied(error) from error
        except errors.KafkaError as error:
            raise KafkaFaultError(
                "Connection",
                f"Kafka at {self.settings.kafka} let us in, but then failed ({brief(error)}). "
                "Check that its brokers are up, and reachable at their advertised listeners.",
            ) from error

    def _connected(self, connect: Callable[[], Any]) -> Any:
        """A broker that shows no fault gets a second try, since a cold or busy one is slow."""
        for _ in range(2):
            try:
                return connect()
            except (errors.KafkaError, OSError) as error:
                if fault := diagnose(self.settings, self.connection.get("ssl_context")):
                    raise fault from error
        raise remaining_fault(self.settings)

    def end_offsets(self, topic: Topic, partitions: int) -> list[int]:
        return self._offsets("end_offsets", topic, partitions)

    def beginning_offsets(self, topic: Topic, partitions: int) -> list[int]:
        return self._offsets("beginning_offsets", topic, partitions)

    def _offsets(self, which: str, topic: Topic, partitions: int) -> list[int]:
        places = [self.place(topic, number) for number in range(partitions)]
        with self.session(self.consumer) as consumer:
            found = getattr(consumer, which)(places)
        return [found[place] for place in places]

    def read_commit(self, consumer: Any, partition: int, seconds: float) -> Commit | None:
        """Where the consumer's group stands in the frames topic. Open transactions are awaited."""
        place = self.place(Topic.FRAMES, partition)
        found = consumer.committed(place, metadata=True, timeout_ms=1000 * seconds)
        return None if found is None else Commit(found.offset, found.metadata)


def default_partition(key: bytes, partitions: int) -> int:
    """Where Kafka's own producers put a key."""
    return int(murmur2(key) & 0x7FFFFFFF) % partitions


def heartbeat_options(session: float) -> dict[str, int]:
    """For a group member of either library, from its session timeout in seconds."""
    return {
        "session_timeout_ms": round(1000 * session),
        "heartbeat_interval_ms": round(100 * session),
    }


def denied(error: BaseException) -> KafkaFaultError:
    return KafkaFaultError(
        "Permission",
        f"Kafka denies permission ({brief(error)}). 'stream-tta doctor' lists the rights to grant.",
    )


def may_join(cluster: Cluster, admin: Any, group: Group) -> bool:
    """Whether we have the right to be a member of one of the pipeline's groups.

    A broker lists our rights only for a group that exists. But it takes the same right to make a
    member leave, and to try that on a member that nobody is changes nothing.
    """
    try:
        admin.remove_group_members(cluster.named(group), [MemberToRemove(uuid.uuid4().hex)])
    except errors.AuthorizationError:
        return False
    except (errors.RetriableError, errors.UnknownMemberIdError, errors.GroupIdNotFoundError):
        pass  # there is no coordinator yet, or no such group. The right is checked before either
    return True


def _security_options(settings: KafkaSettings) -> dict[str, Any]:
    """The login and TLS settings, in the form that kafka-python and aiokafka both take."""
    options: dict[str, Any] = {"security_protocol": settings.security_protocol}
    if settings.uses_tls:
        options["ssl_context"] = _tls_context(settings)
    if settings.sasl_password is not None:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = settings.sasl_password.get_secret_value()
    return options


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ssl_cafile)
    except OSError as error:
        raise UsageError(
            f"Cannot read {settings.ssl_cafile}: {brief(error)}. "
            "Give --ssl-cafile the CA's certificate, as PEM."
        ) from error
    if settings.ssl_certfile is not None:
        password = settings.ssl_password.get_secret_value() if settings.ssl_password else ""
        try:
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password)
        except OSError as error:
            raise UsageError(
                f"Cannot load {settings.ssl_certfile} and its key: {brief(error)}. "
                "Check --ssl-certfile and --ssl-keyfile, which are PEM, and --ssl-password."
            ) from error
    return context
