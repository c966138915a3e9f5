"""A pipeline's place in a Kafka cluster: its names, and clients that reach it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.errors import AuthorizationError, KafkaError, RetriableError

from stream_tta.errors import brief
from stream_tta.settings import KafkaSettings
from stream_tta.transport.diagnosis import KafkaFaultError, diagnose
from stream_tta.transport.log import Commit, Topic
from stream_tta.transport.security import security_options

CONNECT_SECONDS = 4
REQUEST_SECONDS = 10
SESSION_REFUSED = "Kafka refuses this --session-timeout. Most brokers want 6 seconds or more."


class Cluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.connection = {
            "bootstrap_servers": settings.kafka.split(","),
            "client_id": "stream-tta",
            **security_options(settings),
        }
        """What every client is given, of either library."""

    def named(self, part: str) -> str:
        """The full name of one of the pipeline's topics, groups or transactional ids."""
        return f"{self.settings.name}.{part}"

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
            # Heartbeats show that a member lives. Slow work must not get it evicted.
            max_poll_interval_ms=3_600_000,
            fetch_max_wait_ms=200,
            max_partition_fetch_bytes=fetch_bytes,
            metrics_enabled=False,
        )

    @contextmanager
    def session(self, connect: Callable[[], Any] | None = None) -> Iterator[Any]:
        """A client for a command's start, when any fault is named at once. By default, an admin."""
        try:
            client = connect() if connect else KafkaAdminClient(**self.client_options())
        except (KafkaError, OSError) as error:
            raise diagnose(self.settings, self.connection.get("ssl_context")) from error
        try:
            with closing(client):
                yield client
        except AuthorizationError as error:
            raise denied(error) from error
        except KafkaError as error:
            raise KafkaFaultError(
                "Connection",
                f"Kafka at {self.settings.kafka} let us in, but then failed ({brief(error)}). "
                "Check that its brokers are up, and reachable at their advertised listeners.",
            ) from error

    def end_offsets(self, topic: Topic, partitions: int) -> list[int]:
        places = [self.place(topic, number) for number in range(partitions)]
        with self.session(self.consumer) as consumer:
            ends = consumer.end_offsets(places)
        return [ends[place] for place in places]

    def read_commit(self, consumer: Any, partition: int, seconds: float) -> Commit:
        """Where the consumer's group stands in the frames topic. Open transactions are awaited."""
        place = self.place(Topic.FRAMES, partition)
        found = consumer.committed(place, metadata=True, timeout_ms=1000 * seconds)
        return Commit(0) if found is None else Commit(found.offset, found.metadata)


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


def require_group(cluster: Cluster, group: str) -> None:
    """Refuse now what a client would only report from its background, or retry for ever."""
    with cluster.session() as admin:
        if not may_join(cluster, admin, group):
            raise denied(PermissionError(f"to join the group {cluster.named(group)}"))


def may_join(cluster: Cluster, admin: Any, group: str) -> bool:
    """Whether we have the right to be a member of one of the pipeline's groups."""
    try:
        (described,) = admin.describe_groups([cluster.named(group)]).values()
    except AuthorizationError:
        return False
    except RetriableError:  # a new broker has no coordinator yet, and checks the right before that
        return True
    # The broker lists our rights only for a group that exists.
    return "READ" in (described.get("authorized_operations") or ["READ"])
