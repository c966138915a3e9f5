"""Start or stop Kafka and Redis on their usual loopback ports. Their data stays in .services/.

python scripts/services.py start|stop
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from servers import HOME, Server, kafka_server, listening, redis_server

SERVICES: dict[str, tuple[int, Callable[[Path, int], Server]]] = {
    "kafka": (9092, lambda folder, port: kafka_server(folder, port, port + 1)),
    "redis": (6379, redis_server),
}


def start() -> None:
    for name, (port, make) in SERVICES.items():
        if listening(port):
            print(f"{name}: 127.0.0.1:{port} is served already")
            continue
        server = make(HOME / name, port)
        server.launch(detach=True)
        server.wait_until_listening()
        assert server.process is not None
        (HOME / name / "pid").write_text(_identity(server.process.pid))
        print(f"{name}: 127.0.0.1:{port}")


def stop() -> None:
    for name in SERVICES:
        record = HOME / name / "pid"
        if not record.exists():
            continue
        identity = record.read_text()
        pid = int(identity.split()[0])
        if _identity(pid) == identity:
            os.kill(pid, signal.SIGTERM)
            deadline = time.monotonic() + 60
            while _identity(pid) == identity:
                if time.monotonic() > deadline:
                    sys.exit(f"{name} (process {pid}) has not stopped after a minute.")
                time.sleep(0.2)
            print(f"{name}: stopped")
        record.unlink()


def _identity(pid: int) -> str:
    """A live process's id and start time. After a reboot the id alone may be a stranger's."""
    listing = ["ps", "-o", "stat=,pid=,lstart=", "-p", str(pid)]
    fields = subprocess.run(listing, capture_output=True, text=True).stdout.split()
    return " ".join(fields[1:]) if fields and not fields[0].startswith("Z") else ""


if __name__ == "__main__":
    action = {"start": start, "stop": stop}.get(sys.argv[-1])
    if action is None:
        sys.exit(__doc__)
    try:
        action()
    except (RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
