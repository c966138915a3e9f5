"""The page in a real browser: live over Kafka and Redis, during a run, and as a report."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pytest
from playwright.sync_api import expect

from browser import PHONE, curves, fits_its_window, visiting
from harness import assert_refused, cli, read_csv
from routes import check, scrape, served
from stream_tta import CompareSettings, RunSettings, UsageError, compare, run
from stream_tta.commands.dashboard import DashboardSettings, dashboard
from stream_tta.data import open_data
from stream_tta.experiments import run_page
from stream_tta.reporting.comparison import Row
from stream_tta.reporting.page import comparison
from stream_tta.sample import SAMPLE_BUNDLE
from stream_tta.transport.records import Command, Frame, Label

expect.set_options(timeout=60_000)

NASTY = ["<script>alert(1)</script>", "=cmd()", "a:b}*", "<a href='x'>\"$\\x$"]

DATA = open_data("sample")


def total(samples, name):
    return sum(sample.value for sample in samples if sample.name == f"stream_tta_{name}")


@pytest.fixture
def nasty_bundle(tmp_path):
    (folder := tmp_path / "bundle").mkdir()
    for file in SAMPLE_BUNDLE.iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["classes"] = [f"<img src=x onerror=alert({n})>" for n in range(10)]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def test_a_pipeline_from_empty_to_disconnected(
    line, own_redis, browser, free_port, nasty_bundle, tmp_path
):
    """Its sensors, classes and domains have names that must stay text."""
    port, worker_port, evaluator_port = free_port(), free_port(), free_port()
    sent = [(NASTY[n % 4].encode(), n) for n in range(800)]
    with served(port, **line.servers) as url, visiting(browser, url) as page:
        expect(page.locator("#empty")).to_contain_text("No predictions yet")
        expect(page.locator("#connection")).to_have_text("Waiting")
        expect(page.locator("#why-empty")).to_contain_text("Send frames: stream-tta produce")

        frames = [
            (key, Frame(id=str(n), time=n, shape=[32, 32, 3], image=DATA.read(n).tobytes()).pack())
            for key, n in sent
        ]
        line.send("frames", *frames, (b"=cmd()", Command(action="freeze").pack()), (b"x", b"junk"))
        model = {"bundle": nasty_bundle, "method": "tent", "batch_size": 50}
        watched = {"stall_timeout": 4, "log_format": "json"}
        worker = line.start(
            "worker", **model, **watched, snapshot_interval=1, metrics_port=worker_port
        )
        # The snapshot lists the sensor whose frame was junk, which is no reason to drop the advice.
        line.wait(lambda: line.models().keys() >= set(NASTY) and line.status()["sensors"])
        page.reload()
        expect(page.locator("#why-empty")).to_contain_text(
            "The worker is running.Start the evaluator"
        )
        evaluator = line.start("evaluator", **watched, metrics_port=evaluator_port)

        # With no labels.
        expect(page.locator("#tiles")).to_contain_text("800")
        expect(page.locator("#verdict")).to_contain_text("no labels")
        for entry in ("Adapted, estimated", "Limit", "Snapshot", "Other event"):
            expect(page.locator("#error .legend")).to_contain_text(entry)
        expect(page.locator(".sensor", has_text="=cmd()")).to_contain_text("paused")
        expect(page.locator(".sensor", has_text="unreadable").locator("h3")).to_have_text("x")
        expect(page.locator("#tables")).to_contain_text("The sensor '=cmd()' is paused")
        expect(page.locator(".sights img")).to_have_count(16)
        assert sorted(page.locator(".sensor h3").all_inner_texts()) == sorted([*NASTY, "x"])
        last = line.read("predictions")[-1]
        row = page.locator(".sensor", has_text=last["sensor"])
        expect(row.locator("figcaption b").last).to_have_text(
            f"<img src=x onerror=alert({last['label']})>"
        )
        assert (
            row.locator("img").last.evaluate("it => it.decode().then(() => it.naturalWidth)") == 32
        )

        # With them.
        truths = DATA.labels.for_classes(None).tolist()
        labels = [
            (k, Label(id=str(n), truth=truths[n], domain=NASTY[n // 400]).pack()) for k, n in sent
        ]
        line.send("labels", *labels)
        status = line.wait_for_scored(800)
        expect(page.locator("#tables tfoot")).to_contain_text(f"800{status['error']:.1f}")
        expect(page.locator("#error .annotation-text").first).to_have_text(NASTY[0][:22])
        for name, key in (("Adapted", "error"), ("Frozen", "frozen_error")):
            halves = np.reshape(curves(page)[name], (2, -1)).mean(1)
            assert halves == pytest.approx([d[key] for d in status["domains"]], abs=0.5)
        assert (
            page.locator("#tables table").first.locator("tbody td:first-child").all_inner_texts()
            == NASTY[:2]
        )
        fleet = curves(page)["Adapted"]
        page.select_option("#sensor", NASTY[0])
        line.wait(lambda: curves(page)["Adapted"] != fleet)
        own = next(one for one in status["sensors"] if one["sensor"] == NASTY[0])
        assert np.mean(curves(page)["Adapted"]) == pytest.approx(own["error"], abs=0.5)
        page.go_back()
        assert page.locator("main script, main a, main img:not([src^='data:'])").count() == 0

        # The metrics and the keys.
        samples = scrape(worker_port) + scrape(evaluator_port)
        counts = {"frames": 800, "updates": 16, "dead_letters": 1, "rollbacks": 0}
        assert {name: total(samples, f"worker_{name}_total") for name in counts} == counts
        assert total(samples, "worker_latency_seconds_count") == 16
        assert total(samples, "worker_snapshot_age_seconds") > 0
        assert total(samples, "evaluator_scored_frames_total") == 800
        assert {s.labels["sensor"] for s in samples if "sensor" in s.labels} == set(NASTY)
        rolling = {
            (s.labels["domain"], s.labels["model"]): s.value
            for s in samples
            if "domain" in s.labels
        }
        assert 100 * rolling[NASTY[1], "frozen"] == pytest.approx(
            status["domains"][1]["rolling_frozen_error"]
        )
        ours = rf"stream-tta:\{{{line.name}/0\}}:[a-z-]+"
        assert all(re.fullmatch(ours, key.decode()) for key in line.redis.scan_iter())
        for role, number in (("worker", worker_port), ("evaluator", evaluator_port)):
            line.wait(lambda n=number, r=role: not total(scrape(n), f"{r}_lag_records"))
            line.wait(lambda n=number: check(n, "readyz") == check(n, "healthz") == (200, "ok\n"))

        # The report, offline.
        written = cli(
            "report", redis=line.servers["redis"], name=line.name, out=tmp_path / "r.html"
        )
        assert written.returncode == 0, written.stderr
        with visiting(browser, (tmp_path / "r.html").as_uri(), PHONE) as report:
            expect(report.locator("body")).to_have_attribute("data-drawn", "")
            assert curves(report)["Adapted"] == fleet
            assert sorted(report.locator(".sensor h3").all_inner_texts()) == sorted([*NASTY, "x"])
            assert fits_its_window(report)

        # A worker that has stopped leaves a lag, and Redis a page that says so.
        line.stop(worker)
        line.send("frames", *frames[:37])
        expect(row).to_contain_text("Lag37")
        own_redis.stop(kill=True)
        expect(page.locator("#connection")).to_have_text("Disconnected")
        expect(page.locator("#fault")).to_contain_text("Redis")
        line.wait(lambda: "cannot be saved" in check(evaluator_port, "readyz")[1])
        assert check(evaluator_port, "healthz")[0] == 200
        own_redis.start()
        expect(page.locator("#fault")).to_be_hidden()
    for role in (worker, evaluator):
        entries = [json.loads(entry) for entry in role.log.read_text().splitlines()]
        assert entries[0].keys() == {"timestamp", "level", "logger", "message"}


def test_with_no_servers_the_page_says_so_and_only_reads(browser, free_port):
    port, closed = free_port(), f"127.0.0.1:{free_port()}"
    place = {"name": "yard", "kafka": closed, "redis": f"redis://:secret@{closed}"}
    with served(port, **place) as url:
        with visiting(browser, url) as page:
            expect(page.locator("#connection")).to_have_text("Disconnected")
            assert "secret" not in page.content()
        refused = {405: Request(f"{url}state", b""), 400: Request(url, None, {"Host": "a.example"})}
        for code, request in refused.items():
            with pytest.raises(HTTPError, match=str(code)):
                urlopen(request)
        with pytest.raises(UsageError, match="another --port"):
            dashboard(DashboardSettings(port=port, **place))


def test_the_names_that_it_answers_to_can_be_given(free_port):
    port, closed = free_port(), f"127.0.0.1:{free_port()}"
    place = {"name": "yard", "kafka": closed, "redis": f"redis://{closed}"}
    with served(port, **place, allowed_hosts="a.example, b.example") as url:
        assert urlopen(Request(url, None, {"Host": "b.example"})).status == 200
        assert check(port, "")[0] == 400


def test_a_report_of_nothing_is_refused(redis_url, name, tmp_path):
    assert_refused(cli("report", redis=redis_url, name=name, cwd=tmp_path), "no results of")
    assert not list(tmp_path.iterdir())


def test_a_run_is_watched_to_its_end_and_leaves_the_same_page(
    browser, tmp_path, caplog, monkeypatch
):
    def wait_for_the_browser(results):
        if results["answered"]:
            under_way.set()
            seen.wait(120)

    monkeypatch.setattr(run_page, "_LAST_LOOK_SECONDS", 60)  # however busy the machine is
    caplog.set_level("INFO", "stream_tta")
    scenario = f"duration = '200s'\nframe_rate = '1/s'\nsensors = {json.dumps(NASTY)}\n"
    (tmp_path / "s.toml").write_text(scenario + "[[effects]]\neffect = 'fog'\nseverity = 4\n")
    given = {
        "bundle": "sample",
        "data": "sample",
        "scenario": f"{tmp_path}/s.toml",
        "out": tmp_path,
    }
    given |= {"method": "bn", "batch_size": 20, "speed": 100, "dashboard": True, "port": 0}
    under_way, seen = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, RunSettings(**given), wait_for_the_browser)
        assert under_way.wait(120), running.exception(0)
        with visiting(browser, re.search(r"The dashboard is at (\S+)", caplog.text)[1]) as page:
            expect(page.locator("#connection")).to_have_text("Live")
            seen.set()
            expect(page.locator("#connection")).to_have_text("Finished")
            running.result(60)
            tiles, drawn = page.locator("#tiles").inner_text(), curves(page)
    results = json.loads((tmp_path / "results.json").read_text())
    with visiting(browser, (tmp_path / "report.html").as_uri()) as page:
        expect(page.locator("#blocks .point")).to_have_count(0)  # they are DPLOT's
        assert (page.locator("#tiles").inner_text(), curves(page)) == (tiles, drawn)
        assert f"{results['error']:.1f}%" in tiles
        assert json.loads(page.locator("#manifest").text_content()) == results["manifest"]
        assert page.locator(".sights img").count() == 16
    rows = read_csv(tmp_path)
    assert {row["sensor"] for row in rows} == {NASTY[0], "'=cmd()", *NASTY[2:]}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_many_sensors_are_paged_and_thumbnails_can_be_left_out(browser, tmp_path):
    given = {"bundle": "sample", "data": "sample", "method": "source", "per_segment": 2}
    run(RunSettings(**given, sensors=11, thumbnails=False, out=tmp_path))
    with visiting(browser, (tmp_path / "report.html").as_uri()) as page:
        expect(page.locator(".sensor")).to_have_count(8)
        page.click("#next")
        expect(page.locator("#place")).to_contain_text("11 of 11")
        page.fill("#filter", "OR-10")
        expect(page.locator(".sensor h3")).to_have_text(["sensor-10"])
        assert (page.locator("figure").count(), page.locator("img").count()) == (4, 0)


def test_a_comparison_has_a_curve_and_a_row_for_each_method(browser, tmp_path):
    given = {"bundle": "sample", "data": "sample", "per_segment": 10, "out": tmp_path}
    averages = compare(CompareSettings(**given, methods="source,bn"))
    with visiting(browser, (tmp_path / "report.html").as_uri(), PHONE) as page:
        expect(page.locator("body")).to_have_attribute("data-drawn", "")
        for method, results in averages.items():
            assert curves(page)[method] == pytest.approx([d["error"] for d in results["domains"]])
            row = page.locator("tr", has_text=re.compile(f"^{method}"))
            assert f"{results['error']:.1f}" in row.locator("td").all_inner_texts()
        assert fits_its_window(page)
        assert json.loads(page.locator("#manifest").text_content()).keys() == averages.keys()
        expect(page.locator("#command")).to_contain_text("--methods source,bn")


def test_a_small_gap_on_the_same_frames_is_no_tie(tmp_path):
    rows, tables = [], {}
    for method, wrong in (("a", 212), ("b", 226)):
        lines = (f"cam,{n},0,{int(n < wrong)}" for n in range(1000))
        (path := tmp_path / method).write_text("\n".join(["sensor,id,truth,label", *lines]))
        rows, tables[method] = [*rows, Row(method, {"error": wrong / 10, "frames": 1000})], [path]
    assert comparison._verdict(rows, tables) == "a has the lowest error."


def test_a_comparison_names_no_winner_on_a_tie(tmp_path):
    given = {"bundle": "sample", "data": "sample", "per_segment": 2, "out": tmp_path}
    compare(CompareSettings(**given, methods="bn,tent", learning_rate_scale=1e-9))
    assert "bn and tent tie" in (tmp_path / "report.html").read_text()
