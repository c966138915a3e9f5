"""A broker with SCRAM over TLS, a private CA and access control."""

import signal
import socket
import threading

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

import servers
from harness import Pipeline, answers, assert_refused, assert_same_results, cli, read_csv
from in_memory import FRAMES, MODEL
from stream_tta import RunSettings, StatusSettings, UsageError, run
from stream_tta.monitoring.doctor import examine
from stream_tta.transport.cluster import CONNECT_SECONDS, Cluster
from stream_tta.transport.topics import ensure_topics

PASSWORD = "correct-horse"

SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"

READ, WRITE = ACLOperation.READ, ACLOperation.WRITE

RIGHTS = [
    (ResourceType.TOPIC, READ),
    (ResourceType.TOPIC, WRITE),
    (ResourceType.GROUP, READ),
    (ResourceType.TRANSACTIONAL_ID, WRITE),
]


@pytest.fixture(scope="module")
def secured(native_servers, tmp_path_factory, free_port):
    """A user's settings, with no rights; the administrator's listener; the broker's process."""
    folder, ca = tmp_path_factory.mktemp("secured"), trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca.pem")
    key = ca.issue_cert("127.0.0.1")
    pkcs8 = pem.load_pem_private_key(key.private_key_pem.bytes(), None).private_bytes(
        pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
    )
    (folder / "broker.pem").write_bytes(pkcs8 + key.cert_chain_pems[0].bytes())
    port, plain, controller = free_port(), free_port(), free_port()
    listeners = {"SASL_SSL": port, "PLAINTEXT": plain, "CONTROLLER": controller}
    properties = {
        "listeners": ",".join(f"{name}://127.0.0.1:{number}" for name, number in listeners.items()),
        "listener.security.protocol.map": "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,"
        "CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{SCRAM_MODULE} required;",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "broker.pem",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    user = ["--add-scram", f"SCRAM-SHA-512=[name=camera,password={PASSWORD}]"]
    broker = servers.kafka_server(folder, port, controller, properties, user)
    broker.start()
    settings = {
        "kafka": f"127.0.0.1:{port}",
        "security_protocol": "SASL_SSL",
        "sasl_username": "camera",
        "sasl_password": PASSWORD,
        "ssl_cafile": folder / "ca.pem",
    }
    yield settings, f"127.0.0.1:{plain}", broker.process
    broker.stop(kill=True)


def provide(secured, name, rights=RIGHTS, topics=True):
    """What an administrator does. The right to create topics is never among the rights."""
    cluster = Cluster(StatusSettings(kafka=secured[1], name=name))
    with cluster.session() as admin:
        for kind, operation in rights:
            resources = ResourcePattern(kind, f"{name}.", ACLResourcePatternType.PREFIXED)
            assert not admin.create_acls(
                [ACL("User:camera", "*", operation, ACLPermissionType.ALLOW, resources)]
            )["failed"]
    if topics:
        ensure_topics(cluster, 2)


def faults(secured, redis_url, name, **changes):
    settings = StatusSettings(**secured[0] | changes, redis=redis_url, name=name)
    return {one.check: one.detail for one in examine(settings, settings.redis) if not one.sound}


def test_the_whole_pipeline_runs_on_topics_that_it_may_not_create(
    secured, redis_url, name, tmp_path
):
    provide(secured, name)
    stream, model = {"data": "sample", "per_segment": 2, "sensors": 2}, {"bundle": "sample"}
    with Pipeline(redis_url=redis_url, name=name, folder=tmp_path, **secured[0]) as pipeline:
        pipeline.start("worker", **model)
        pipeline.start("evaluator")
        pipeline.produce(**stream)
        expected = run(RunSettings(**stream, **model, out=tmp_path / "run"))
        assert_same_results(pipeline.wait_for_scored(60), expected)
        assert answers(pipeline.read("predictions")) == answers(read_csv(tmp_path / "run"))
        checked = cli("doctor", **pipeline.servers)
        assert checked.returncode == 0, checked.stdout
        stored = b"".join(m for number in range(2) for m in pipeline.store(number).manifests())
        assert PASSWORD not in pipeline.logs() + checked.stdout + str(stored)


@pytest.mark.parametrize("command", ["produce --data sample", "worker --bundle sample", "evaluate"])
def test_a_wrong_password_is_named_and_not_shown(secured, redis_url, name, command, monkeypatch):
    monkeypatch.setenv("STREAM_TTA_REDIS", redis_url)
    result = cli(*command.split(), **secured[0] | {"sasl_password": "wrong-horse"}, name=name)
    assert_refused(result, "login as 'camera' was refused", "password")
    assert "horse" not in result.stdout + result.stderr


def test_a_broker_that_is_slow_at_first_is_not_taken_to_refuse_the_login(secured, redis_url, name):
    provide(secured, name)
    secured[2].send_signal(signal.SIGSTOP)
    threading.Timer(CONNECT_SECONDS + 0.5, secured[2].send_signal, [signal.SIGCONT]).start()
    assert faults(secured, redis_url, name) == {}


NO_LOGIN = {"sasl_username": None, "sasl_password": None}


@pytest.mark.parametrize(
    ("changes", "check", "phrase"),
    [
        ({"ssl_cafile": None}, "TLS", "not trusted"),
        ({"security_protocol": "PLAINTEXT", "ssl_cafile": None, **NO_LOGIN}, "TLS", "expects TLS"),
        ({"security_protocol": "SSL", **NO_LOGIN}, "Login", "wants a login"),
        ({"sasl_mechanism": "PLAIN"}, "Login", "no PLAIN login"),
        ({}, "Permission", "READ and WRITE on the topic"),
    ],
)
def test_doctor_tells_faults_apart(secured, redis_url, name, changes, check, phrase):
    found = faults(secured, redis_url, name, **changes)
    assert list(found) == [check]
    assert phrase in found[check]


def test_doctor_names_a_host_that_dns_does_not_know(secured, redis_url, name, monkeypatch):
    real = socket.getaddrinfo

    def resolve(host, *arguments, **options):
        if host == "broker.invalid":  # no query leaves this machine
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    assert list(faults(secured, redis_url, name, kafka="broker.invalid:9092")) == ["DNS"]


def test_missing_topics_that_cannot_be_created_are_named(secured, redis_url, name):
    provide(secured, name, topics=False)
    assert list(faults(secured, redis_url, name)) == ["Topics"]
    assert_refused(
        cli("produce", **secured[0], name=name, data="sample"), "is missing", f"{name}.events"
    )


@pytest.mark.parametrize(
    ("command", "withheld", "phrase"),
    [
        ("worker --bundle sample", ResourceType.TRANSACTIONAL_ID, "transactional ids"),
        ("evaluate", ResourceType.GROUP, "READ on the group"),
    ],
)
def test_a_missing_right_stops_a_role(secured, redis_url, name, command, withheld, phrase):
    provide(secured, name, [right for right in RIGHTS if right[0] != withheld])
    assert phrase in faults(secured, redis_url, name)["Permission"]
    result = cli(*command.split(), **secured[0], name=name, redis=redis_url)
    assert result.returncode == 2
    assert "denies permission" in result.stderr.splitlines()[-1]


def test_doctor_misses_the_right_that_labels_and_sensor_need(secured, redis_url, name):
    provide(secured, name, RIGHTS[:3])
    provide(secured, f"{name}.worker", RIGHTS[3:], topics=False)
    assert faults(secured, redis_url, name)["Permission"].endswith(
        f"grant: WRITE on transactional ids that begin {name}.operator. (for labels and sensor)."
    )


def test_a_worker_that_may_not_read_its_outputs_starts_though_there_are_some(
    secured, redis_url, name, tmp_path
):
    provide(secured, name, RIGHTS[1:])
    with Pipeline(secured[1], redis_url, name, tmp_path) as administrator:
        with administrator.cluster.session() as admin:
            frames = ResourcePattern(ResourceType.TOPIC, f"{name}.frames")
            admin.create_acls([ACL("User:camera", "*", READ, ACLPermissionType.ALLOW, frames)])
        administrator.abort("predictions", b"cam", b"taken back")
        administrator.send("frames", *[(b"cam", value) for value in FRAMES[:4]])
        with Pipeline(redis_url=redis_url, name=name, folder=tmp_path, **secured[0]) as pipeline:
            pipeline.start("worker", **MODEL)
            pipeline.wait(lambda: pipeline.count_streamed(2) == 4)
        assert len(administrator.read("predictions")) == 4


def test_the_right_to_describe_a_group_does_not_pass_for_that_to_join_it(secured, redis_url, name):
    rights = [right for right in RIGHTS if right[0] != ResourceType.GROUP]
    provide(secured, name, [*rights, (ResourceType.GROUP, ACLOperation.DESCRIBE)])
    assert f"READ on the group {name}.workers" in faults(secured, redis_url, name)["Permission"]


def test_doctor_names_an_eviction_policy_that_would_delete_state(kafka, own_redis, name):
    with Pipeline(kafka, own_redis.url, name, None) as pipeline:
        assert cli("doctor", **pipeline.servers).returncode == 0
        pipeline.redis.config_set("maxmemory-policy", "allkeys-lru")
        assert_refused(cli("doctor", **pipeline.servers), "Eviction", "allkeys-lru")


@pytest.mark.parametrize(
    "given",
    [{"sasl_password": PASSWORD}, {"security_protocol": "sasl_ssl"}, {"ssl_cafile": "ca.pem"}],
)
def test_credentials_must_fit_the_protocol(given):
    with pytest.raises(UsageError, match="--security-protocol") as caught:
        StatusSettings(name="x", **given)
    assert PASSWORD not in str(caught.value)
