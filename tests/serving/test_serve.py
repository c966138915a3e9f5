"""`serve`, alone and in front of a pipeline."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
from kafka.admin import ConfigResource

from adapting import CLEAN, adapter, corrupted, feed
from harness import TINY, arguments, assert_refused, cli
from in_memory import FRAMES, NOISE, png
from pictures import encoded
from routes import check, scrape, served
from stream_tta import ServeSettings, UsageError, serve
from stream_tta.producer import by_hand
from stream_tta.transport.cluster import default_partition
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.reading import read_topic
from stream_tta.transport.topics import ensure_topics

PICTURE = png(NOISE[0])


def serving(port, **settings):
    return served(port, serve, ServeSettings, **settings)


@pytest.fixture
def alone(free_port, tmp_path):
    given = {"bundle": TINY, "method": "bn", "state": tmp_path / "state"}
    return lambda **more: serving(free_port(), **given | more)


def post(url, body=PICTURE, sensor="cam", headers=None, **query):
    return requests.post(f"{url}sensors/{sensor}/frames", body, params=query, headers=headers)


def form(url, **files):
    return requests.post(f"{url}sensors/cam/frames?id=é", files=files)


def test_a_form_and_a_header_in_utf8_name_the_same_frame_and_are_counted(alone):
    with alone() as url:
        first, port = form(url, photo=PICTURE).json(), urlsplit(url).port
        assert first["id"] == "é"
        assert post(url, headers={"Idempotency-Key": "é".encode()}).json() == first
        assert post(url, b"junk").status_code == 422
        counts = [one for one in scrape(port) if one.name == "stream_tta_server_requests_total"]
        assert {one.labels["status"]: one.value for one in counts} == {"200": 2, "422": 1}
        assert check(port, "readyz")[0] == 200


def test_an_image_too_large_for_the_topic_fails_alone(line, free_port):
    with line.cluster.session() as admin:
        topic = ConfigResource("TOPIC", line.cluster.named("frames"), {"max.message.bytes": "9000"})
        admin.alter_configs([topic])
    with (
        serving(free_port(), **line.servers) as url,
        line.working(bundle=TINY, method="bn", mode="live"),
    ):
        bodies = PICTURE, PICTURE + bytes(10**5), PICTURE
        assert [post(url, body).status_code for body in bodies] == [200, 413, 200]


def test_an_id_is_answered_alike_and_learned_from_once_also_after_a_restart(alone, tmp_path):
    def answers(url, numbers):
        return [post(url, png(NOISE[n]), "a/b", id=n, time=100 * n).json() for n in numbers]

    with alone(top_k=2) as url:
        first = answers(url, [0, 1, 0, 2])
        with pytest.raises(UsageError, match="Another server"), alone():
            pass
    with alone(top_k=2) as url:
        later = answers(url, [1, 3])
        again = post(url, png(NOISE[3]), "a/b", {"Idempotency-Key": "3", "traceparent": "00-ab"})
        assert (again.json(), again.headers["traceparent"]) == (later[1], "00-ab")
        assert post(url, png(NOISE[4]), "a/b", id=3).status_code == 409
        assert [requests.delete(f"{url}sensors/a/b").status_code for _ in "12"] == [204, 404]
    expected = feed(adapter("a/b", bundle=TINY, method="bn", top_k=2), NOISE[:4])
    assert first + later == [{"version": 1} | expected[n].model_dump() for n in (0, 1, 0, 2, 1, 3)]
    with pytest.raises(UsageError, match="--start-afresh"), alone(method="tent"):
        pass


def test_a_retired_sensors_images_leave_the_log_and_the_others_replay(alone, tmp_path):
    def on_disk():
        return any(PICTURE[200:300] in f.read_bytes() for f in tmp_path.glob("state/log.sqlite*"))

    with alone(snapshot_interval=3600) as url:
        assert all([post(url, sensor="gone").ok, post(url, png(NOISE[1]), id=1, time=100).ok])
        assert on_disk()
        assert requests.delete(f"{url}sensors/gone").ok
        assert not on_disk()
        shutil.copytree(tmp_path / "state", tmp_path / "killed")
    with alone(state=tmp_path / "killed") as url:
        assert requests.delete(f"{url}sensors/gone").status_code == 404
        expected = feed(adapter(bundle=TINY, method="bn"), NOISE[1:3], 1)[1]
        assert post(url, png(NOISE[2]), id=2, time=200).json()["confidence"] == expected.confidence


def test_a_request_reaches_the_model_wherever_another_producer_has_put_it(pipeline, free_port):
    ensure_topics(pipeline.cluster, 3)
    places = {name: (default_partition(name.encode(), 3) + 1) % 3 for name in ("early", "late")}

    def send(name):
        by_hand.send(
            pipeline.cluster, [Outgoing(Topic.FRAMES, name.encode(), FRAMES[0], places[name])]
        )

    send("early")
    with (
        serving(free_port(), **pipeline.servers) as url,
        pipeline.working(bundle=TINY, method="bn", mode="live") as wait,
    ):
        assert post(url, sensor="early").ok
        send("late")
        wait(lambda: len(pipeline.read("predictions")) == 3)
        assert post(url, sensor="early").ok  # so the server has heard the answers until now
        assert post(url, sensor="late").ok
    frames = read_topic(pipeline.cluster, Topic.FRAMES)
    assert {(one.key.decode(), one.partition) for one in frames} == set(places.items())


def test_bad_requests_are_refused_by_name_and_touch_no_model(alone):
    with alone() as url:
        refused = [
            (post(url, b"junk"), 422, "not a JPEG"),
            (post(url, b""), 422, "empty"),
            (post(url, PICTURE[:60]), 422, "bad image"),
            (post(url, bytes(10 * 2**20 + 1)), 413, "10 MiB"),
            (post(url, region="1,2"), 422, "X,Y,W,H"),
            (post(url, region="40,0,9,9"), 422, "holds nothing"),
            (post(url, time="noon"), 422, "the time"),
            (post(url, sensor="é" * 200), 422, "256 bytes"),
            (post(url, headers={"Origin": "http://localhost:1"}), 403, "--token"),
            (post(url, sensor="cam%E9"), 422, "UTF-8"),
            (requests.post(f"{url}sensors/cam/frames?id=%E9", PICTURE), 422, "UTF-8"),
            (post(url, encoded(np.zeros((70_000, 1, 3), np.uint8), "PNG")), 422, "a side of"),
            (form(url, a=PICTURE, b=PICTURE), 422, "one file"),
            (form(url, a=PICTURE, id=(None, "1")), 422, "query"),
            (form(url, a=(None, "photo.jpg")), 422, "no file"),
            (form(url, a=bytes(10 * 2**20 + 1)), 413, "10 MiB"),
        ]
        for response, status, words in refused:
            assert (response.status_code, words in response.json()["detail"]) == (status, True)
        (expected,) = feed(adapter(bundle=TINY, method="bn"), NOISE[:1])
        assert post(url, id=0, time=0).json() == {"version": 1} | expected.model_dump()


def test_a_token_guards_it_and_the_rate_is_limited(alone, tmp_path):
    assert_refused(cli("serve", bundle=TINY, state=tmp_path, host="0.0.0.0"), "STREAM_TTA_TOKEN")
    with alone(token="sesame", max_rate=1) as url:
        tokens = [None, "Bearer sésame", "Bearer sesame"]
        assert [post(url, headers={"Authorization": t}).status_code for t in tokens] == [
            401,
            401,
            200,
        ]
        burst = [post(url, b"", headers={"Authorization": tokens[-1]}) for _ in range(20)]
        assert 429 in [one.status_code for one in burst]


def test_with_no_worker_it_answers_503_and_lets_no_backlog_grow(line, free_port):
    with serving(free_port(), **line.servers, max_waiting=2, answer_timeout=3) as url:
        with ThreadPoolExecutor() as pool:
            late = list(pool.map(lambda n: post(url, id=n), range(2)))
        late.append(post(url, id=2))
        assert [(one.status_code, one.headers["Retry-After"]) for one in late] == [(503, "1")] * 3
        assert "no worker answers" in check(urlsplit(url).port, "readyz")[1]
        assert len(line.read("frames")) == 2
        with line.working(bundle=TINY, method="bn", mode="live") as wait:
            wait(lambda: post(url, id=0).ok)
        assert sorted(one["id"] for one in line.read("predictions")) == ["0", "1"]


@pytest.mark.parametrize("form", ["alone", "in front"])
def test_eight_clients_get_an_adapters_answers_through_kills(pipeline, form, free_port, full):
    model = {"bundle": "sample", "batch_size": 32, "threads": 1}
    port, count = free_port(), 400 if full else 40
    url, frames, done = f"http://127.0.0.1:{port}/", corrupted(CLEAN[:count], "fog"), []
    place = model | {"state": pipeline.folder / "state"} if form == "alone" else pipeline.servers
    command = [sys.executable, "-m", "stream_tta", "serve", *arguments(place | {"port": port})]
    starts = [lambda: pipeline.launch("serve", [*command, "--answer-timeout", "5"])]
    if form == "in front":
        ensure_topics(pipeline.cluster, 3)
        starts.append(lambda: pipeline.start("worker", **model, mode="live"))
    deadline = time.monotonic() + 600

    def insist(sensor, number):
        while time.monotonic() < deadline:
            with suppress(requests.RequestException):
                response = post(url, png(frames[number]), sensor, id=number, time=100 * number)
                if response.status_code != 503:
                    done.append(number)
                    return response.json()
            time.sleep(0.2)
        raise TimeoutError

    running, sensors = [start() for start in starts], [f"cam-{n}" for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        clients = pool.map(lambda sensor: [insist(sensor, n) for n in range(count)], sensors)
        for number, start in enumerate(starts):
            pipeline.wait(lambda number=number: len(done) > (2 + 3 * number) * count, 600)
            running[number].kill()
            running[number].wait()
            start()
        for sensor, answers in zip(sensors, clients, strict=True):
            expected = feed(adapter(sensor, **model), frames)
            assert answers == [{"version": 1} | one.model_dump() for one in expected]
    if form == "in front":
        assert len(pipeline.read("predictions")) == 8 * count


@pytest.mark.server
def test_schemathesis_finds_no_fault(alone, tmp_path, full):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance,ignored_auth"
    with alone(token="sesame") as url:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}openapi.json"]
        command += ["--checks", checks, "-H", "Authorization: Bearer sesame", "--seed", "0"]
        command += ["--max-examples", "500" if full else "20"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
