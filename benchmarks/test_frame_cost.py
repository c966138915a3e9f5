"""The CPU time of a sound camera's frame: beside the frozen model, and beside its decoding.

Each figure is of the frames after a sensor's first 150, since its first 100 are all measured.
"""

import io
import os
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import requests
import torch
from PIL import Image

from harness import arguments, read_csv
from routes import listens
from stream_tta import Adapter, ModelSettings, PrepareSettings, RunSettings, prepare, run
from stream_tta.images import decode

HERE = Path(__file__).parent
SENSORS, SETTLING, MEASURED = 32, 150, 300
MODEL = {"method": "bn", "mode": "live"}


def seconds_of(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def seconds_used_by(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def test_resnet_18_against_onnx_runtime(cifar10, tmp_path, figure, manual):
    with tarfile.open(cifar10.parent / "parking/parking.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    settings = PrepareSettings(
        model="timm:resnet18",
        weights=cifar10.parent / "parking/resnet18.safetensors",
        input_size=96,
        crop=1,
        classes="free,busy",
        source=str(tmp_path / "source"),
        quick=True,
        out=tmp_path / "bundle",
    )
    ours = Adapter(ModelSettings(bundle=str(prepare(settings)), threads=1))
    model, options = ours._factory.bundle.model, onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    torch.onnx.export(model, (model.blank(1),), tmp_path / "plain.onnx", input_names=["x"])
    session = onnxruntime.InferenceSession(tmp_path / "plain.onnx", options)
    files = np.random.default_rng(0).permutation(sorted(tmp_path.glob("source/*/*")))[:900]
    levels, ratios = set(), []
    for part in np.split(np.stack([decode(file) for file in files]), 6):
        own = seconds_of(lambda p=part: levels.update(ours.feed(one)[0].level for one in p))
        images = (one.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 255 for one in part)
        plain = seconds_of(lambda i=images: [session.run(None, {"x": one}) for one in i])
        ratios.append(own / plain)
    assert levels == {"frozen"}
    figure("A sound ResNet-18 frame, over the frozen model's", np.median(ratios[1:]), at_most=1.5)
    figure("  of a sensor's first 150 frames", ratios[0])
    what = "A sound camera's CPU time, over ResNet-18's alone in ONNX Runtime, at 96 pixels"
    manual("speed", what, f"{np.median(ratios[1:]):.2f} times")


@pytest.fixture(scope="module")
def jpegs(cifar10):
    files = np.random.default_rng(0).permutation(sorted(cifar10.parent.glob("imagenet/val/*/*")))
    found = []
    for file in files:
        Image.fromarray(decode(file)).resize((224, 224)).save(
            out := io.BytesIO(), "JPEG", quality=90
        )
        found.append(out.getvalue())
    return found


@pytest.fixture(scope="module")
def bundle(jpegs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one-layer")
    images = np.stack([decode(one) for one in jpegs[:500]])
    np.savez(folder / "source.npz", images=images, labels=np.arange(500) % 10)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(HERE), prepend=":")
        patch.syspath_prepend(HERE)
        given = {"source": str(folder / "source.npz"), "quick": True, "out": folder / "bundle"}
        yield str(prepare(PrepareSettings(model="python:networks:one_layer", **given)))


def frames(jpegs, start, stop):
    """Each sensor has the photographs in an order of its own."""
    orders = [np.random.default_rng(sensor).permutation(len(jpegs)) for sensor in range(SENSORS)]
    return [
        (f"cam-{s}", n, jpegs[orders[s][n]]) for n in range(start, stop) for s in range(SENSORS)
    ]


@pytest.fixture
def report(jpegs, figure, manual):
    def note(way, seconds, **target):
        decoding = min(
            seconds_of(lambda: sum(np.asarray(Image.open(io.BytesIO(j))).size for j in jpegs))
            for _ in range(5)
        )
        own, theirs = seconds / (SENSORS * MEASURED), decoding / len(jpegs)
        figure(f"A frame with a trivial network through {way}, ms", 1000 * own)
        figure("  over the decoding of its JPEG", own / theirs, **target)
        what = f"The host's work on a 224-pixel JPEG through {way}"
        manual("speed", what, f"{1000 * own:.1f} ms")

    return note


def test_through_run(bundle, jpegs, tmp_path, report):
    def seconds(count, name):
        for sensor, number, content in frames(jpegs, 0, count):
            (tmp_path / name / sensor).mkdir(parents=True, exist_ok=True)
            (tmp_path / name / sensor / f"{number}.jpg").write_bytes(content)
        out = tmp_path / f"{name}-out"
        settings = RunSettings(bundle=bundle, footage=str(tmp_path / name), out=out, **MODEL)
        return seconds_of(lambda: run(settings))

    seconds(1, "warm")
    report("run", seconds(SETTLING + MEASURED, "long") - seconds(SETTLING, "short"), at_most=4)
    levels = [row["level"] for row in read_csv(tmp_path / "long-out")]
    assert levels.count("frozen") > 0.95 * len(levels)


def test_through_kafka(bundle, jpegs, pipeline, report):
    def seconds_after(start, stop):
        given = ((sensor.encode(), content) for sensor, _, content in frames(jpegs, start, stop))
        pipeline.send("frames", *given)
        pipeline.wait(lambda: time.sleep(0.5) or pipeline.count_streamed() == SENSORS * stop, 300)
        return seconds_used_by(worker)

    worker = pipeline.start("worker", bundle=bundle, **MODEL)
    pipeline.wait(lambda: "Holding" in worker.log.read_text(), 120)
    before = seconds_after(0, SETTLING)
    report("Kafka", seconds_after(SETTLING, SETTLING + MEASURED) - before)


def test_through_serve(bundle, jpegs, pipeline, tmp_path, free_port, report):
    def post(given):
        with requests.Session() as session:
            for sensor, _, content in given:
                url = f"http://127.0.0.1:{port}/sensors/{sensor}/frames"
                session.post(url, content).raise_for_status()

    def seconds_after(start, stop):
        given = frames(jpegs, start, stop)
        with ThreadPoolExecutor(SENSORS) as pool:
            list(pool.map(post, (given[sensor::SENSORS] for sensor in range(SENSORS))))
        return seconds_used_by(server)

    port = free_port()
    settings = {"bundle": bundle, "state": tmp_path / "state", "port": port, **MODEL}
    command = [sys.executable, "-m", "stream_tta", "serve", *arguments(settings)]
    server = pipeline.launch("serve", command)
    pipeline.wait(lambda: listens(port), 120)
    before = seconds_after(0, SETTLING)
    report("serve", seconds_after(SETTLING, SETTLING + MEASURED) - before)
