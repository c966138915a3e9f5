"""Topics that others have made, and clusters that have their own rules."""

import subprocess
from contextlib import ExitStack

import pytest
from kafka.admin import ConfigResource

import servers
from harness import ROOT, TINY, assert_refused, cli
from stream_tta import StatusSettings
from stream_tta.monitoring.doctor import examine
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.topics import ensure_topics


@pytest.mark.parametrize(("topic", "policy"), [("frames", "compact"), ("labels", "compact,delete")])
def test_a_compacted_topic_is_refused(pipeline, topic, policy):
    wanted = {"num_partitions": 1, "configs": {"cleanup.policy": policy}}
    with pipeline.cluster.session() as admin:
        admin.create_topics({pipeline.cluster.named(topic): wanted}, wait_for_metadata=True)
    for result in (
        cli("doctor", **pipeline.servers),
        cli("worker", **pipeline.servers, bundle=TINY),
    ):
        assert_refused(result, f".{topic} has cleanup.policy=compact")


@pytest.fixture(scope="module")
def managed(native_servers, tmp_path_factory, free_port):
    """Two brokers that cap a record's size, and by default compact and keep one replica."""
    folder, ports = tmp_path_factory.mktemp("managed"), [free_port() for _ in range(3)]
    rules = {"log.cleanup.policy": "compact"}
    second = rules | {"node.id": "2", "process.roles": "broker"}
    second["listeners"] = f"PLAINTEXT://127.0.0.1:{ports[1]}"
    brokers = [
        servers.kafka_server(folder / f"{node}", ports[node], ports[2], own)
        for node, own in enumerate((rules, second))
    ]
    with ExitStack() as stack:
        controller, source = brokers[0], ROOT / "tests/support/SizePolicy.java"
        at = controller.command.index("-cp") + 1
        compiler = ["javac", "-proc:none", "-cp", controller.command[at], "-d", folder]
        subprocess.run([*compiler, source], check=True)
        controller.command[at] += f":{folder}"
        with (controller.folder / "server.properties").open("a") as properties:
            properties.write("create.topic.policy.class.name=SizePolicy\n")
        for broker in brokers:
            broker.launch()
            stack.callback(broker.stop, kill=True)
        for broker in brokers:
            broker.wait_until_listening()
        yield f"127.0.0.1:{ports[0]}"


def test_a_managed_cluster_gives_what_it_allows_and_we_say_so(managed, redis_url, name, caplog):
    def warnings():
        findings = list(examine(settings, settings.redis))
        assert all(one.sound for one in findings), findings
        return " ".join(one.detail for one in findings if one.warning)

    cluster = Cluster(settings := StatusSettings(kafka=managed, redis=redis_url, name=name))
    before = warnings()
    ensure_topics(cluster, 1)
    for said in (before, caplog.text, warnings()):
        assert "frames of up to 8.0 MiB" in said
        assert "one replica, on a cluster of 2" in said
    with cluster.session() as admin:
        (configs,) = admin.describe_configs([ConfigResource("TOPIC", f"{name}.frames")])[
            "topic"
        ].values()
    assert configs["max.message.bytes"]["value"] == "8388608"
