"""Apache Kafka and redis-server as processes on loopback, for `make services` and the tests."""

import hashlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

HOME = Path(__file__).resolve().parent.parent / ".services"
_POM = Path(__file__).with_name("kafka.pom.xml")
_CLUSTER_ID = "c3RyZWFtLXR0YS1sb2NhbA"
_START_SECONDS = 90

SINGLE_BROKER = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    # A broker for one machine can be quick to notice things.
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "400",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
}


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, folder: Path, port: int, command: Sequence[str]) -> None:
        self.folder, self.port, self.command = folder, port, command
        self.process: subprocess.Popen[bytes] | None = None
        folder.mkdir(parents=True, exist_ok=True)

    def launch(self, *, detach: bool = False) -> None:
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=detach,
            )

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not listening(self.port):
            if (
                self.process is None
                or self.process.poll() is not None
                or time.monotonic() > deadline
            ):
                self.stop(kill=True)
                raise RuntimeError(f"The server did not start. See {self.folder / 'server.log'}.")
            time.sleep(0.1)

    def start(self) -> None:
        self.launch()
        self.wait_until_listening()

    def stop(self, *, kill: bool = False) -> None:
        if self.process is not None:
            (self.process.kill if kill else self.process.terminate)()
            self.process.wait(_START_SECONDS)


def redis_server(folder: Path, port: int, *options: str) -> Server:
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
    return Server(folder, port, [*command, *options])


def kafka_server(
    folder: Path,
    port: int,
    controller_port: int,
    overrides: Mapping[str, str] | None = None,
    format_options: Sequence[str] = (),
) -> Server:
    """A KRaft node whose storage is formatted. Data from an earlier start is kept."""
    # Java's first compiler and its simplest collector start sooner, and leave the model the cores.
    java = ["java", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true", "-Xmx512m"]
    java += ["-XX:+UseSerialGC", "-cp", f"{_kafka_jars()}/*"]
    config = folder / "server.properties"
    server = Server(folder, port, [*java, "-Dlog4j2.level=WARN", "kafka.Kafka", str(config)])
    properties = {
        **SINGLE_BROKER,
        "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}",
        "log.dirs": "data",
        **(overrides or {}),
    }
    config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    if not (folder / "data" / "meta.properties").exists():
        tool = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", str(config)]
        subprocess.run(
            [*java, *tool, *format_options], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
    return server


def _kafka_jars() -> Path:
    jars = HOME / f"jars-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]}"
    if not jars.exists():
        print("Fetching Apache Kafka with Maven (54 MB).", flush=True)
        draft = jars.with_suffix(f".partial-{os.getpid()}")
        goal = [
            "dependency:copy-dependencies",
            "-DincludeScope=runtime",
            f"-DoutputDirectory={draft}",
        ]
        subprocess.run(["mvn", "-B", "-q", "-f", str(_POM), *goal], check=True)
        try:
            draft.rename(jars)
        except OSError:  # another process has fetched them meanwhile
            shutil.rmtree(draft)
    return jars
