"""A pipeline's place in a Kafka cluster: its names, its topics, and clients that reach it."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from stream_tta.errors import UsageError, brief, unknown_name
from stream_tta.settings import KafkaSettings
from stream_tta.transport.log import Topic

CONNECT_SECONDS = 4
REQUEST_SECONDS = 10
SESSION_SECONDS = 10
"""How long a silent member keeps its partitions. Brokers accept 6 or more by default."""


class Cluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.brokers = settings.kafka.split(",")

    def named(self, part: str) -> str:
        """The full name of one of the pipeline's topics, groups or transactional ids."""
        return f"{self.settings.name}.{part}"

    def client_options(self) -> dict[str, Any]:
        """What every kafka-python client is given."""
        return {
            "bootstrap_servers": self.brokers,
            "client_id": "stream-tta",
            "bootstrap_timeout_ms": 1000 * CONNECT_SECONDS,
            "request_timeout_ms": 1000 * REQUEST_SECONDS,
            "reconnect_backoff_max_ms": 1000,
        }

    def consumer(self, group: str | None = None) -> Any:
        """A consumer that sees only committed records, commits nothing itself and skips nothing."""
        return KafkaConsumer(
            **self.client_options(),
            group_id=group and self.named(group),
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",
            allow_auto_create_topics=False,
            session_timeout_ms=1000 * SESSION_SECONDS,
            heartbeat_interval_ms=1000,
            # Heartbeats show that a member lives. Slow work must not get it evicted.
            max_poll_interval_ms=3_600_000,
            fetch_max_wait_ms=200,
            metrics_enabled=False,
        )

    def ensure_topics(self, partitions: int) -> int:
        """Create the topics that are missing, like those that exist. Returns their partitions."""
        with self._admin() as admin:
            deadline = time.monotonic() + REQUEST_SECONDS
            while len(counts := self._partition_counts(admin)) < len(Topic):
                if time.monotonic() > deadline:
                    raise KafkaError("the new topics did not appear")
                self._create(admin, counts, next(iter(counts.values()), partitions))
                time.sleep(0.1)
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{topic} has {count}" for topic, count in counts.items())
            raise UsageError(
                f"The topics need equally many partitions, but {listed}. Use another --name."
            )
        return counts[self.named(Topic.FRAMES)]

    def count_partitions(self) -> int:
        """For commands that only look: a pipeline that does not exist is an error."""
        with self._admin() as admin:
            if count := self._partition_counts(admin).get(self.named(Topic.FRAMES)):
                return count
            suffix = f".{Topic.FRAMES}"
            names = sorted(
                t.removesuffix(suffix) for t in admin.list_topics() if t.endswith(suffix)
            )
        if names:
            raise unknown_name("pipeline", self.settings.name, names)
        raise UsageError(
            f"Kafka at {self.settings.kafka} has no pipeline {self.settings.name!r}. "
            "Start 'stream-tta produce' or 'stream-tta worker' first."
        )

    def end_offsets(self, topic: Topic, partitions: int) -> list[int]:
        places = [TopicPartition(self.named(topic), n) for n in range(partitions)]
        with self._reachable(), closing(self.consumer()) as consumer:
            ends = consumer.end_offsets(places)
        return [ends[place] for place in places]

    def _partition_counts(self, admin: Any) -> dict[str, int]:
        ours = {self.named(topic) for topic in Topic}
        existing = sorted(ours.intersection(admin.list_topics()))
        described = admin.describe_topics(existing) if existing else []
        return {
            topic["name"]: len(topic["partitions"]) for topic in described if topic["partitions"]
        }

    def _create(self, admin: Any, existing: dict[str, int], partitions: int) -> None:
        missing = [name for topic in Topic if (name := self.named(topic)) not in existing]
        wanted = {name: {"num_partitions": partitions} for name in missing}
        for topic in admin.create_topics(wanted, raise_errors=False)["topics"]:
            if topic["error_code"] not in (0, TopicAlreadyExistsError.errno):  # roles may race
                cause = topic.get("error_message") or for_code(topic["error_code"]).__name__
                raise UsageError(
                    f"Kafka will not create the topic {topic['name']}: {cause.rstrip('.')}. "
                    f"Have {', '.join(missing)} created with {partitions} partitions each."
                )

    @contextmanager
    def _admin(self) -> Iterator[Any]:
        with self._reachable(), closing(KafkaAdminClient(**self.client_options())) as admin:
            yield admin

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except (KafkaError, OSError) as error:
            raise UsageError(
                f"Cannot reach Kafka at {self.settings.kafka} ({brief(error)}). "
                "Check --kafka, or start a broker with 'make services'."
            ) from error
