"""Kafka and Redis from testcontainers, for machines where a Docker engine runs."""

from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

from servers import SINGLE_BROKER


def _container(image, inner_port, port, ready):
    container = DockerContainer(image).waiting_for(LogMessageWaitStrategy(ready))
    container.ports[str(inner_port)] = ("127.0.0.1", port)  # with_bind_ports takes no address
    return container


def kafka(port):
    # testcontainers' KafkaContainer is made for Confluent's images.
    container = _container("apache/kafka:4.1.2", 9092, port, "Kafka Server started")
    properties = {
        **SINGLE_BROKER,
        "controller.quorum.voters": "1@localhost:9093",
        "listeners": "HOST://:9092,INTERNAL://localhost:19092,CONTROLLER://localhost:9093",
        "advertised.listeners": f"HOST://127.0.0.1:{port},INTERNAL://localhost:19092",
        "listener.security.protocol.map": "HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "INTERNAL",
    }
    for key, value in properties.items():
        container.with_env("KAFKA_" + key.upper().replace(".", "_"), value)
    return container


def redis(port):
    return _container("redis:8", 6379, port, "Ready to accept connections")
