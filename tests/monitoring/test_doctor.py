"""Redis servers that answer, and on which snapshots would still fail."""

import pytest
import redis

import servers
from harness import TINY, assert_refused, cli


@pytest.mark.parametrize("withheld", [None, "scripting", "transaction", "stream"])
def test_doctor_tries_what_the_worker_does(kafka, own_redis, name, withheld):
    rights = ["+@read", "+@write", "+@transaction", "+@scripting", "+ping", "+info"]
    rights += [f"-@{withheld}"] if withheld else []
    with redis.Redis.from_url(own_redis.url) as client:
        client.execute_command(
            "ACL SETUSER", "tta", "on", ">secret", f"~stream-tta:{{{name}/*", *rights
        )
        result = cli(
            "doctor", kafka=kafka, name=name, redis=own_redis.url.replace("//", "//tta:secret@")
        )
        assert client.keys() == []
    if withheld:
        assert_refused(result, "Snapshots would fail", "+@scripting")
    else:
        assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("kind", ["Cluster", "Sentinel"])
def test_a_cluster_and_a_sentinel_are_refused_by_name(
    kind, kafka, native_servers, name, tmp_path, free_port
):
    options = ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
    server = servers.redis_server(
        tmp_path, free_port(), *(options if kind == "Cluster" else ["--sentinel"])
    )
    (tmp_path / "redis.conf").touch()  # without which a sentinel does not start
    server.command = [server.command[0], str(tmp_path / "redis.conf"), *server.command[1:]]
    server.start()
    try:
        places = {"kafka": kafka, "name": name, "redis": f"redis://127.0.0.1:{server.port}"}
        assert_refused(cli("doctor", **places), f"Redis {kind}")
        assert_refused(cli("worker", **places, bundle=TINY), f"Redis {kind}")
        places["redis"] = places["redis"].replace("redis", f"redis+{kind.lower()}")
        assert_refused(cli("status", **places), f"Redis {kind}")
    finally:
        server.stop(kill=True)
