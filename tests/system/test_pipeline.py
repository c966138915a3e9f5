"""The three roles as processes, on real Kafka and Redis."""

import io
import json
import subprocess
import sys
import time

import msgpack
import numpy as np
import pytest
from PIL import Image

from harness import ROOT, TINY, answers, assert_refused, assert_same_results, cli, read_csv
from stream_tta import ProduceSettings, RunSettings, produce, run
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.transport.records import Flush, Frame, Label
from stream_tta.transport.topics import count_partitions, ensure_topics


def test_three_processes_equal_run_though_the_worker_is_killed(pipeline, tmp_path):
    stream = {"data": "sample", "scenario": "gradual", "sensors": 3, "per_segment": 3, "seed": 7}
    model = {"bundle": TINY, "batch_size": 4}
    total = 135 * 3 * 3

    evaluator = pipeline.start("evaluator")
    worker = pipeline.start("worker", **model, snapshot_interval=1)
    pipeline.produce(**stream)
    pipeline.wait(lambda: pipeline.count_streamed() > total / 4 and pipeline.models())
    worker.kill()
    assert pipeline.count_streamed() < total
    worker = pipeline.start("worker", **model)
    expected = run(RunSettings(**stream, **model, out=tmp_path / "run"))
    pipeline.wait_for_scored(total)
    pipeline.stop(worker)
    pipeline.stop(evaluator)

    rows = answers(read_csv(tmp_path / "run"))
    assert len(rows) == total
    assert answers(pipeline.read("predictions")) == rows
    assert answers(pipeline.streamed()) == rows
    assert_same_results(json.loads(cli("status", "--json", **pipeline.servers).stdout), expected)
    (final, *_) = DirectoryStore(tmp_path / "run" / "stream-tta-snapshots").readable_manifests()
    assert pipeline.models() == final.sensors
    resumed = [line.split() for line in worker.log.read_text().splitlines() if "resumes" in line]
    assert any(words[6] != "0," for words in resumed), "it replayed the whole log"
    assert "elastic_transform" in cli("status", **pipeline.servers).stdout


def test_large_frames_are_brought_to_the_bundles_size(pipeline, tmp_path):
    stream = {"data": "sample", "size": 224, "per_segment": 3}
    model = {"bundle": TINY, "method": "tent"}
    pipeline.start("worker", **model)
    pipeline.produce(**stream)
    run(RunSettings(**stream, **model, out=tmp_path / "run"))
    pipeline.wait(lambda: pipeline.count_streamed() == 45)
    assert pipeline.read("frames")[0]["shape"] == [224, 224, 3]
    assert answers(pipeline.read("predictions")) == answers(read_csv(tmp_path / "run"))


def test_a_foreign_producer_with_bare_images_and_late_labels(pipeline):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG")
    raw = Frame(id="raw", shape=[40, 60, 3], image=pixels.tobytes()).pack()
    sent = pipeline.send(
        "frames",
        (b"gate", png.getvalue(), [("id", b"named")]),
        (b"gate", png.getvalue()),
        (b"gate", raw),
        (b"gate", Flush().pack()),
    )
    pipeline.start("worker", bundle=TINY, method="source", frozen=False)
    pipeline.start("evaluator")
    pipeline.wait(lambda: pipeline.status()["answered"] == 3)
    predictions = pipeline.read("predictions")
    assert [p["id"] for p in predictions] == ["named", f"{sent[1].partition}@1", "raw"]
    assert [p["confidence"] for p in predictions] == pytest.approx(
        [predictions[2]["confidence"]] * 3
    )
    assert pipeline.status()["error"] is None

    answer = predictions[0]["label"]
    labels = [
        msgpack.packb({"version": 1, "id": "named", "truth": answer}),
        b"junk",
        Label(id="raw", truth=answer + 1).pack(),
    ]
    pipeline.send("labels", *((b"gate", label) for label in labels))
    status = pipeline.wait_for_scored(2)
    assert (status["error"], status["frozen_error"], status["bad_records"]) == (50, None, 1)

    example = [sys.executable, ROOT / "consumers/print_predictions.py", *pipeline.on_kafka.values()]
    with subprocess.Popen(example, stdout=subprocess.PIPE, text=True) as reader:
        try:
            assert reader.stdout.readline().startswith(f"'named': class {answer}")
        finally:
            reader.kill()


def test_produce_keeps_its_rate_and_refuses_a_used_name(pipeline):
    began = time.monotonic()
    assert (
        produce(
            ProduceSettings(
                **pipeline.on_kafka, data="sample", per_segment=2, rate=10, partitions=2
            )
        )
        == 30
    )
    assert time.monotonic() - began >= 2.9
    assert count_partitions(pipeline.cluster) == 2

    assert_refused(cli("produce", **pipeline.on_kafka, data="sample"), "already holds a replay")
    frames = [record for record in pipeline.read("frames") if record["kind"] == "frame"]
    assert [frame["time"] for frame in frames] == list(range(0, 3000, 100))
    assert frames[0].keys() >= {"version", "kind", "id", "time", "shape", "image"}


def test_status_names_the_nearest_pipeline(pipeline):
    ensure_topics(pipeline.cluster, 1)
    result = cli("status", **pipeline.servers | {"name": pipeline.name + "x"})
    assert_refused(result, f"Did you mean '{pipeline.name}'")


@pytest.mark.parametrize("command", ["produce --data sample", "worker --bundle sample", "evaluate"])
def test_an_unreachable_broker_is_named(command, redis_url, free_port, monkeypatch):
    monkeypatch.setenv("STREAM_TTA_REDIS", redis_url)
    place = f"127.0.0.1:{free_port()}"
    assert_refused(cli(*command.split(), kafka=place, name="x"), f"Cannot reach Kafka at {place}")


@pytest.mark.parametrize("url", ["redis://me:hunter2@{}", "http://me:hunter2@{}"])
def test_a_bad_redis_url_is_named_without_its_password(url, kafka, free_port):
    result = cli("status", kafka=kafka, name="x", redis=url.format(f"127.0.0.1:{free_port()}"))
    assert_refused(result, "--redis")
    assert "hunter2" not in result.stderr
