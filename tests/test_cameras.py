"""A real sensor's life on real servers: plain JPEGs, late labels, orders, idleness and overload."""

import subprocess
import sys
import time

import numpy as np
from PIL import Image

import stream_tta.worker.advice
from harness import ROOT, assert_refused, cli
from stream_tta import Adapter, ModelSettings
from stream_tta.data import open_data
from stream_tta.pipeline.send import send_command
from stream_tta.settings import SendSettings
from stream_tta.transport.records import Frame
from stream_tta.worker.sensor import Sensor
from test_worker import FRAMES, committed, worker

LIVE = {"mode": "live", "batch_size": 8}


def test_a_folder_of_images_is_answered_at_once_and_scored_from_a_csv(pipeline, tmp_path):
    data, folder = open_data("sample"), tmp_path / "shots"
    folder.mkdir()
    names = [f"shot{n}.JPG" for n in range(12)]
    for number, name in enumerate(names):
        Image.fromarray(data.read(number)).resize((640, 480)).save(folder / name, "JPEG")
    noise = np.random.default_rng(0).integers(0, 256, (2200, 2200, 3), np.uint8)
    Image.fromarray(noise).save(folder / "wide.png", compress_level=0)  # 14.5 MB
    (folder / "notes.txt").write_text("not an image")
    model = Adapter(ModelSettings(bundle="sample", **LIVE), "gate")
    expected = [p for name in [*names, "wide.png"] for p in model.feed(folder / name, name)]

    pipeline.start("evaluator")
    with worker(pipeline, **LIVE) as wait:
        wait(lambda: "Holding" in pipeline.logs())
        camera = [sys.executable, ROOT / "producers/camera.py", folder, "--sensor", "gate"]
        flags = ["--kafka", pipeline.on_kafka["kafka"], "--name", pipeline.name, "--rate", "50"]
        subprocess.run([*camera, *flags], check=True, timeout=60)
        wait(lambda: pipeline.status()["answered"] == 13)
    ours = [(p["id"], p["label"], p["confidence"]) for p in pipeline.read("predictions")]
    assert ours == [(p.id, p.label, p.confidence) for p in expected]
    assert pipeline.status()["error"] is None

    right, wrong = (model.classes[(expected[0].label + step) % 10] for step in (0, 1))
    table, places = tmp_path / "labels.csv", pipeline.on_kafka | {"sensor": "gate"}
    table.write_text(f"id;label\nshot0.JPG;{wrong}\nshot1.JPG;{expected[1].label}\nshot2.JPG;x\n")
    assert_refused(cli("labels", table, bundle="sample", **places), "line 4")
    table.write_text(table.read_text().replace("shot2.JPG;x", f"shot0.JPG;{right}"))
    assert cli("labels", table, bundle="sample", **places).returncode == 0
    status = pipeline.wait(lambda: (s := pipeline.status())["corrected_labels"] and s)
    assert (status["frames"], status["error"], status["repeated_labels"]) == (2, 0, 0)


def test_orders_take_effect_in_order_with_the_frames_and_once(line):
    def order(action):
        send_command(SendSettings(**line.on_kafka), "cam", action)

    frames = [(b"cam", value) for value in FRAMES]
    line.send("frames", *frames[:4])
    assert cli("sensor", "freeze", "cam", **line.on_kafka).returncode == 0
    line.send("frames", *frames[4:8])
    order("rollback")
    order("resume")
    line.send("frames", *frames[8:12])
    order("reset")
    line.send("frames", *frames[12:16])
    for _ in range(2):  # the second worker has to replay it all
        line.redis.flushall()
        with worker(line) as wait:
            wait(lambda: line.count_streamed(1) == 16)
    seen = [(p["state"], p["model_version"]) for p in line.read("predictions")[::4]]
    assert seen == [("adapting", 0), ("frozen", 1), ("adapting", 2), ("adapting", 4)]
    assert [e["event"] for e in line.read("events")] == ["freeze", "rollback", "resume", "reset"]

    order("freeze")
    with worker(line) as wait:
        wait(lambda: len(line.read("events")) == 5)
    line.send("frames", *frames[16:20])
    with worker(line, method="tent", start_afresh=True) as wait:
        wait(lambda: line.count_streamed(1) == 20)
    assert line.read("predictions")[-1]["state"] == "frozen"


def test_an_idle_sensor_comes_back_unchanged_even_if_redis_has_lost_it(line, monkeypatch):
    left, close = [], Sensor.close
    monkeypatch.setattr(Sensor, "close", lambda self: left.append(self._name) or close(self))
    model, data = Adapter(ModelSettings(bundle="sample", **LIVE), "cam"), open_data("sample")
    images = [data.read(n) for n in range(40)]
    expected = [p.confidence for image in images for p in model.feed(image)]
    frames = [(b"cam", Frame(shape=[32, 32, 3], image=image.tobytes()).pack()) for image in images]
    with worker(line, **LIVE, snapshot_interval=0, idle_timeout=0.5) as wait:
        line.send("frames", *frames[:20])
        wait(lambda: left and committed(line) == 20)
        models = line.models(1)
        line.redis.flushall()
        wait(lambda: line.models(1) == models)
        assert line.latest_snapshots(1)[0].idle == ["cam"]
        line.send("frames", *frames[20:])
        wait(lambda: committed(line) == 40)
    assert [p["confidence"] for p in line.read("predictions")] == expected


def test_a_worker_that_cannot_keep_up_says_what_to_do(line, monkeypatch, caplog):
    monkeypatch.setattr(stream_tta.worker.advice, "LAG_SECONDS", 0)
    monkeypatch.setattr(stream_tta.worker.advice, "LAG_RISES", 2)
    answer = Sensor.answer
    with line.producer() as producer:

        def multiplying(*arguments):
            for _ in range(2):  # for each frame that is answered, two more come
                producer.send(line.cluster.named("frames"), FRAMES[0], b"cam")
            time.sleep(0.002)
            return answer(*arguments)

        monkeypatch.setattr(Sensor, "answer", multiplying)
        with worker(line, method="source", mode="live") as wait:
            line.send("frames", *[(b"cam", FRAMES[0])] * 30)
            wait(lambda: "--update-interval" in caplog.text)
    assert caplog.text.count("lag keeps growing") == 1
