"""What is left of 5,000 sensors that have come and been retired, in one partition."""

import time
from pathlib import Path

from harness import cli
from in_memory import FRAMES
from stream_tta.transport.records import Label

AT_ONCE, ROUNDS = 250, 20


def resident_megabytes(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) / 1000


def test_5000_sensors_come_and_go(line, figure):
    roles = line.start("worker", bundle="sample", method="bn", mode="live"), line.start("evaluator")

    def settled(answered, sensors):
        def counted():
            status = line.status()
            return (status["answered"], len(status["sensors"])) == (answered, sensors)

        line.wait(counted, 600)
        line.wait(lambda: len(line.models(1)) == sensors)
        time.sleep(3)
        sizes = {k.split(b":")[-1]: line.redis.memory_usage(k, 0) for k in line.redis.scan_iter()}
        stream = sizes.pop(b"predictions")
        return sum(sizes.values()) / 1e6, stream / 1e6, *map(resident_megabytes, roles)

    line.send("frames", (b"first", FRAMES[0]))
    readings = {"at the start": settled(1, 1)}
    for number in range(ROUNDS):
        names = [f"cam-{number * AT_ONCE + n}" for n in range(AT_ONCE)]
        line.send("labels", *[(name.encode(), Label(id="00", truth=0).pack()) for name in names])
        line.send("frames", *[(name.encode(), FRAMES[0]) for name in names])
        line.wait(lambda done=(number + 1) * AT_ONCE: line.count_streamed(1) > done, 600)
        assert cli("sensor", "retire", *names, **line.servers).returncode == 0
        if number in (0, ROUNDS - 1):
            gone = (number + 1) * AT_ONCE
            readings[f"after {gone:,}"] = settled(1 + gone, 1)
    line.send("frames", (b"last", FRAMES[0]))
    settled(2 + ROUNDS * AT_ONCE, 2)
    assert line.read("dead-letters") == []
    parts = "Redis but for its stream", "Redis's stream", "The worker", "The evaluator"
    for when, values in readings.items():
        for part, value in zip(parts, values, strict=True):
            figure(f"{part}, {when}, MB", value)
