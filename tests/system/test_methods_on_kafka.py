"""Each method in the Kafka worker, through a kill -9. `make chaos` runs them all."""

import pytest

from harness import TINY, answers, read_csv
from stream_tta import RunSettings, run
from stream_tta.methods import METHODS
from stream_tta.producer.records import to_records
from stream_tta.scenarios.stream import Stream
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore


def pytest_generate_tests(metafunc):
    cases = [{"method": "rmt", "window": 4, "scenario": "reset-each-shift"}]
    if metafunc.config.getoption("--full"):
        cases += [{"method": name} for name, method in METHODS.items() if method.learns]
    metafunc.parametrize("case", cases, ids=[" ".join(map(str, c.values())) for c in cases])


@pytest.mark.lengthens
def test_it_resumes_exactly(case, line, tmp_path):
    model = {"bundle": TINY, "batch_size": 5, "seed": 3} | case
    settings = RunSettings(**model, data="sample", per_segment=10, out=tmp_path / "run")
    model.pop("scenario", None)
    shots = [shot for some in Stream(settings).play() for shot in some]

    worker = line.start("worker", **model, snapshot_interval=0.5)
    line.feed(to_records(shots[:57]))
    line.wait(lambda: line.count_streamed(1) >= 55 and line.models(1))
    line.feed(to_records(shots[57:100]))
    line.wait(lambda: line.count_streamed(1) > 57)
    worker.kill()
    worker = line.start("worker", **model)
    line.feed(to_records(shots[100:]))
    run(settings)
    line.wait(lambda: line.count_streamed(1) == len(shots))
    line.stop(worker)

    assert "resumes at offset 0," not in worker.log.read_text()
    assert answers(line.read("predictions")) == answers(read_csv(settings.out))
    assert line.models(1) == DirectoryStore(settings.out / FOLDER).readable_manifests()[0].sensors
