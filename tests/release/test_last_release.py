"""The last release's own code, taken from the repository's history, beside today's."""

import io
import subprocess
import sys
import tarfile

import pytest

from harness import ROOT, answers, arguments, read_csv
from stream_tta import RunSettings, run
from stream_tta.producer.records import opening_record, to_records
from stream_tta.scenarios.stream import Stream
from stream_tta.snapshots.blobs import from_chunks
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore

pytestmark = pytest.mark.full
COMMIT = "a7857d5"
PROGRAM = [sys.executable, "-m", "stream_tta"]
PROTOCOLS = {
    "batch": {"mode": "batch", "batch_size": 16},
    "live": {"mode": "live", "batch_size": 40},
    "window": {"window": 8},
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder in which `python -m stream_tta` is that release."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "archive", COMMIT, "stream_tta"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"This copy of the repository lacks {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder)
    probe = [sys.executable, "-c", "import stream_tta; print(stream_tta.__file__)"]
    assert subprocess.check_output(probe, cwd=folder, text=True).startswith(str(folder))
    return folder


def final_states(store):
    """All that shapes an answer in batch mode."""
    (newest, *_), states = store.readable_manifests(), {}
    for sensor, blob in newest.sensors.items():
        values, tensors = from_chunks(store.read_blob(blob))
        kept = (name for name in tensors if not name.startswith(("examiner.", "drift.")))
        states[sensor] = values, {name: tensors[name].numpy().tobytes() for name in kept}
    return states


def counts(results):
    rows = [results, *results["domains"], *results["sensors"]]
    return [[row[key] for key in ("frames", "error", "frozen_error")] for row in rows]


def states_in(out):
    return final_states(DirectoryStore(out / FOLDER))


@pytest.mark.parametrize("protocol", ["batch", "window"])
@pytest.mark.parametrize("method", ["dplot", "bn", "rmt"])
def test_predictions_and_final_states_are_the_same_bit_for_bit(
    method, protocol, released, tmp_path
):
    given = {"bundle": "sample", "data": "sample", "method": method, "sensors": 2}
    given |= {"per_segment": 40, **PROTOCOLS[protocol]}
    then, now = tmp_path / "then", tmp_path / "now"
    subprocess.run([*PROGRAM, "run", *arguments(given), "--out", then], cwd=released, check=True)
    run(RunSettings(**given, out=now))
    assert answers(read_csv(now)) == answers(read_csv(then))
    assert states_in(now) == states_in(then)


@pytest.mark.parametrize("ending", ["stopped", "killed"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_its_pipeline_goes_on_with_no_gap_or_repeat(protocol, ending, released, pipeline, tmp_path):
    model = {"bundle": "sample", **PROTOCOLS[protocol]}
    settings = RunSettings(**model, data="sample", sensors=3, per_segment=14, out=tmp_path / "run")
    stream, member = Stream(settings), pipeline.servers | {"session_timeout": 3}
    shots = [shot for some in stream.play() for shot in some]
    roles = [
        pipeline.launch(role, [*PROGRAM, role, *arguments(member | own)], cwd=released)
        for role, own in (("worker", model | {"snapshot_interval": 1}), ("evaluate", {}))
    ]
    pipeline.feed([opening_record(stream), *to_records(shots[:200])])
    pipeline.wait_for_scored(150)
    pipeline.wait(pipeline.models)
    pipeline.feed(to_records(shots[200:311]))
    pipeline.wait(lambda: pipeline.count_streamed() > 210)
    for role in roles:
        pipeline.stop(role) if ending == "stopped" else role.kill()

    pipeline.feed(to_records(shots[311:]))
    worker, _ = pipeline.start("worker", **model), pipeline.start("evaluator")
    expected = run(settings)
    results = pipeline.wait_for_scored(len(shots))
    pipeline.stop(worker)
    rows, given = answers(read_csv(settings.out)), answers(pipeline.read("predictions"))
    events = {event["event"] for event in pipeline.read("events")} - {"guard_rollback", "alert"}
    # What a killed worker had yet to copy to Redis gets there as the replay answers it.
    fields = 2 if "answers_changed" in events else None
    assert [one[:fields] for one in given] == [one[:fields] for one in answers(pipeline.streamed())]
    if protocol == "live":  # whose rules have changed
        assert sorted(p["id"] for p in pipeline.read("predictions")) == sorted(
            row["id"] for row in read_csv(settings.out)
        )
        assert results["frozen_error"] == expected["frozen_error"]
        assert events <= ({"answers_changed"} if ending == "killed" else set())
    else:
        assert counts(results) == counts(expected)
        stores = [pipeline.store(n) for n in range(6) if pipeline.store(n).readable_manifests()]
        states = dict(pair for store in stores for pair in final_states(store).items())
        assert (given, states, events) == (rows, states_in(settings.out), set())
