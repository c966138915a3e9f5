"""Cameras' streams, from real servers on loopback."""

import io
import json
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import pytest
from PIL import Image

from filming import numbered, write_images
from harness import TINY, Pipeline, arguments, assert_refused, cli, read_csv
from stream_tta import RunSettings, UsageError, run
from stream_tta.footage import camera_stream
from stream_tta.footage.recording import LostFrameError
from stream_tta.scenarios.replays import open_replay
from stream_tta.settings.stream import ReplaySettings


def test_a_camera_is_read_through_its_outage_and_through_ours(rtsp, tmp_path):
    out, roles = tmp_path / "out", Pipeline("unused:1", "redis://unused", "unused", tmp_path)
    settings = {"bundle": TINY, "method": "bn", "footage": rtsp.url, "sensor": "gate", "out": out}
    command = [sys.executable, "-m", "stream_tta", "run", *arguments(settings)]

    def wait_for_more():
        table = out / "predictions.csv"
        before = len(read_csv(out)) if table.exists() else 0
        roles.wait(lambda: table.exists() and len(read_csv(out)) > before + 20, 60)

    with roles:
        running = roles.launch("run", command)
        wait_for_more()
        rtsp.stop(kill=True)
        roles.wait(lambda: "has dropped" in running.log.read_text(), 60)
        rtsp.start()
        wait_for_more()
        roles.stop(running)
        first = read_csv(out)
        running = roles.launch("run", command)
        wait_for_more()
        roles.stop(running)

    rows, results = read_csv(out), json.loads((out / "results.json").read_text())
    assert rows[: len(first)] == first
    assert len({row["id"] for row in rows}) == len(rows) == results["answered"]
    assert results["sensors"][0]["skipped"]["outage"] == 1
    assert abs(int(rows[-1]["time"]) / 1000 - time.time()) < 60
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"s3cret" not in written
    assert b"hidden-path" not in written


def test_a_wrong_password_is_refused_and_not_repeated(rtsp, tmp_path):
    result = cli("run", bundle=TINY, footage=rtsp.url.replace("s3", "no"), out=tmp_path)
    assert_refused(result, f"rtsp://127.0.0.1:{rtsp.port}", "401")
    assert "nocret" not in result.stderr


def test_a_stream_cannot_start_later(rtsp, tmp_path):
    assert_refused(
        cli("run", "--from", "1h", bundle=TINY, footage=rtsp.url, out=tmp_path), "--from"
    )


class MotionJpeg(BaseHTTPRequestHandler):
    """Thirty frames as fast as they can go, and then the connection is closed."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for frame in numbered(30):
            Image.fromarray(frame).save(jpeg := io.BytesIO(), "JPEG")
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def camera():
    with ThreadingHTTPServer(("127.0.0.1", 0), MotionJpeg) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield camera_stream.open_url(f"http://127.0.0.1:{server.server_port}/video")
        server.shutdown()


def content(take):
    try:
        return round((take.read().mean() - 20) / 5)
    except LostFrameError as error:
        return error.loss


def test_an_http_stream_that_ends_is_opened_again(camera):
    with closing(camera.takes()) as takes:
        seen = list(map(content, islice(filter(None, takes), 62)))
    assert [one for one in seen if one != "outage"][:60] == [*range(30)] * 2
    assert "outage" in seen


def test_a_slow_reader_loses_the_oldest_frames_and_is_told(camera, monkeypatch):
    monkeypatch.setattr(camera_stream, "WAITING_FRAMES", 2)
    with closing(camera.takes()) as takes:
        seen = []
        for take in islice(filter(None, takes), 32):
            seen.append(content(take))
            time.sleep(0.1 * (len(seen) == 1))
    assert seen.count("overrun") >= 20
    assert len([one for one in seen if one != "outage"][: seen.index(29) + 1]) == 30


@pytest.mark.parametrize("sign", "#?[/")
@pytest.mark.parametrize("start", ["rtsp://", "rtsp:/", "http://"])
def test_a_password_that_hides_the_host_is_refused_and_not_shown(sign, start, tmp_path):
    with pytest.raises(UsageError, match="ercent-encode" if "//" in start else "rtsp://") as caught:
        open_replay(ReplaySettings(footage=f"{start}admin:4711{sign}sesame@127.0.0.1:1/a"), None)
    assert not any(part in str(caught.value) for part in ("admin", "4711", "sesame"))


def snapshot(tmp_path, **size):
    return (write_images(tmp_path, numbered(1, **size)) / "img0.jpg").read_bytes()


@pytest.mark.parametrize("says_length", [True, False])
def test_a_snapshot_url_is_polled_and_a_frame_too_small_for_the_region_is_skipped(
    web, says_length, tmp_path
):
    web.files["still.jpg"], web.says_length = snapshot(tmp_path), says_length
    settings = ReplaySettings(footage=f"{web.url}still.jpg", fps=50, region="0,0,40,30")
    with closing(open_replay(settings, None).play()) as turns:
        shots = (shot for some in turns for shot in some)
        assert [shot.loss for shot in islice(shots, 5)] == [None] * 5
        web.files["still.jpg"] = snapshot(tmp_path, width=32)
        assert next(shot.loss for shot in shots if shot.loss) == "damaged"
        web.files["still.jpg"] = snapshot(tmp_path)
        assert next(shot.loss for shot in shots if shot.loss != "damaged") is None


def test_a_query_names_another_camera_unless_only_its_token_has_changed(web, tmp_path):
    def play(query):
        web.files[f"still.jpg?{query}"], stop = snapshot(tmp_path), threading.Event()
        given = {"footage": f"{web.url}still.jpg?{query}", "fps": 50, "out": tmp_path / "out"}
        settings = RunSettings(bundle=TINY, method="source", engine="torch", **given)
        return run(settings, lambda results: results["answered"] and stop.set(), stop=stop)

    first = play("channel=1&token=a")["answered"]
    assert play("token=b&channel=1")["answered"] > first
    with pytest.raises(UsageError, match="other footage"):
        play("channel=2&token=a")
