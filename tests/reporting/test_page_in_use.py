"""The page as a person uses it: through outages, zooming, reloading, on a phone and on paper."""

import io
import json
import shlex
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from pypdf import PdfReader

from adapting import CLEAN
from browser import PHONE, curves, visiting
from harness import cli
from in_memory import frame
from routes import served
from stream_tta import RunSettings, run
from stream_tta.transport.topics import ensure_topics

expect.set_options(timeout=60_000)

SCENARIO = """
duration = "4d"
frame_rate = "1/h"
window = "12h"
sensors = {sensors}
[[effects]]
effect = "contrast"
severity = {{ curve = "steps", times = {times}, values = [5, 0, 5, 0, 5, 0, 5] }}
[[events]]
event = "wipe"
at = "2d"
"""


def span(page):
    return page.locator("#error").evaluate("it => it.layout?.xaxis.range")


def names(page):
    return page.locator(".sensor h3").all_inner_texts()


def test_stopped_roles_and_a_lost_broker_show_and_a_zoom_stays_put(
    browser, on_own_servers, own_broker, free_port
):
    line, broker = on_own_servers, own_broker
    with ExitStack() as stack:
        ensure_topics(line.cluster, 1)
        model = {"bundle": "sample", "method": "source", "batch_size": 20}
        roles = line.start("worker", **model), line.start("evaluator")
        page = stack.enter_context(
            visiting(browser, stack.enter_context(served(free_port(), **line.servers)))
        )

        def send(first):
            line.send(
                "frames",
                *[(b"cam", frame(CLEAN[n], time=100 * n)) for n in range(first, first + 200)],
            )
            expect(page.locator("#tiles")).to_contain_text(f"Frames answered{first + 200}")

        send(0)
        expect(page.locator(".sensor .pill.good")).to_have_text("answering")
        whole = line.wait(lambda: span(page))
        box = page.locator("#error").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 150)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 2, box["y"] + 150, steps=4)
        page.mouse.up()
        line.wait(lambda: "from=" in page.evaluate("location.hash"))
        zoomed = span(page)
        send(200)
        assert whole != zoomed == pytest.approx(span(page))

        for role in roles:
            role.kill()
        for role in ("worker", "evaluator"):
            expect(page.locator("#warnings")).to_contain_text(
                f"The {role} has stopped", timeout=30_000
            )
        assert page.locator(".pill.good").count() == 0
        line.start("evaluator")
        expect(page.locator("#tables")).to_contain_text("The evaluator is running again")
        line.start("worker", **model)
        expect(page.locator("#connection")).to_have_text("Live")

        broker.stop(kill=True)
        expect(page.locator("#warnings")).to_contain_text("Kafka does not answer")
        assert page.locator(".pill.good").count() == 0
        broker.start()
        expect(page.locator("#connection")).to_have_text("Live")
        send(400)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """The results and the report of 24 cameras, whose frames fade every night."""
    folder, sensors = tmp_path_factory.mktemp("fleet"), [f"cam-{n}" for n in range(1, 25)]
    times = json.dumps([f"{12 * n}h" for n in range(1, 8)])
    (scenario := folder / "s.toml").write_text(
        SCENARIO.format(sensors=json.dumps(sensors), times=times)
    )
    given = {"bundle": "sample", "data": "sample", "method": "source", "batch_size": 12}
    found = run(RunSettings(**given, scenario=str(scenario), out=folder / "my run"))
    return found, (folder / "my run/report.html").as_uri()


def test_charts_and_tables_tell_the_same_story(browser, fleet):
    results, url = fleet
    with visiting(browser, url) as page:
        expect(page.locator("#error .legend")).to_contain_text("Wipe")
        drawn, windows = curves(page), [one["error"] for one in results["reliability"]["windows"]]
        assert np.ptp(windows) > 50
        halves = np.array(page.locator("#error").evaluate("it => it.data[0].x")) // 0.5
        means = [np.array(drawn["Adapted"])[halves == n].mean() for n in range(8)]
        assert means == pytest.approx(windows, abs=10)
        assert drawn["Limit"] == [25, 25]
        assert (
            page.locator("#error .annotation-text").all_text_contents() == ["clean", "contrast"] * 4
        )
        (wipe,) = {one["sensor"]: one for one in results["reliability"]["sensors"]}["cam-24"][
            "recoveries"
        ]
        row = page.locator("section", has_text="Before and after each event").locator("tr").last
        expect(row).to_contain_text(
            f"cam-24wipe2d{wipe['error_before']:.1f} to {wipe['error_after']:.1f}"
        )
        assert not {"adapting", "DPLOT"} & set(
            page.locator("#sensors-card, .pair").last.inner_text().split()
        )
        with page.expect_download() as saved:
            page.click("#save-error")
        assert Image.open(saved.value.path()).width > 2000
        command = shlex.split(page.inner_text("#command"))
    assert cli(*command[1:]).returncode == 0
    again = Path(command[command.index("--out") + 1], "results.json")
    assert json.loads(again.read_text())["sensors"] == results["sensors"]


def test_the_address_keeps_the_order_and_the_chosen_sensor(browser, fleet):
    results, url = fleet
    with visiting(browser, url) as page:
        expect(page.locator("#error .legend")).to_be_visible()
        assert names(page) == [f"cam-{n}" for n in range(1, 9)]
        page.click("#by-error")
        worst, everyone = max(results["sensors"], key=lambda one: one["recent_error"]), curves(page)
        expect(page.locator(".sensor").first).to_contain_text(f"{worst['recent_error']:.1f}%")
        order = names(page)
        page.locator(".sensor button").first.click()
        page.reload()
        expect(page.locator("#title")).to_contain_text(order[0])
        expect(page.locator("#error .legend")).to_be_visible()
        assert (names(page), page.input_value("#sensor")) == (order[:1], order[0])
        assert curves(page) != everyone
        expect(page.locator("#tiles")).to_contain_text(f"{worst['error']:.1f}%")
        expect(page.locator("#tables tfoot")).to_contain_text(f"All96{worst['error']:.1f}")
        page.go_back()
        expect(page.locator(".sensor h3")).to_have_text(order)
        assert (curves(page), page.input_value("#sensor")) == (everyone, "")


def test_a_phone_zooms_and_keeps_the_rows_names(browser, fleet):
    with visiting(browser, fleet[1], PHONE, has_touch=True, is_mobile=True) as page:
        expect(page.locator("#error .legend")).to_be_visible()
        whole = np.ptp(span(page))
        page.tap("#zoom-in")
        assert np.ptp(span(page)) == pytest.approx(whole / 2)
        page.locator("#error").scroll_into_view_if_needed()
        y, screen = (
            page.locator("#error").bounding_box()["y"] + 200,
            page.context.new_cdp_session(page),
        )
        for kind, apart in (
            ("touchStart", 30),
            ("touchMove", 45),
            ("touchMove", 60),
            ("touchEnd", 0),
        ):
            fingers = [{"x": 200 + side * apart, "y": y} for side in (-1, 1) if apart]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        expect(page.locator("#error .legend")).to_be_visible()
        assert np.ptp(span(page)) == pytest.approx(whole / 4)
        table = page.locator(".scroll").first
        assert table.evaluate("it => (it.scrollLeft = 999) && it.scrollLeft") > 0
        assert table.locator("td").first.bounding_box()["x"] == pytest.approx(
            table.bounding_box()["x"], abs=1
        )


def test_a_printed_report_has_its_last_rows_and_whole_charts(browser, fleet):
    with visiting(browser, fleet[1]) as page:
        expect(page.locator("#error .legend")).to_be_visible()
        page.evaluate(
            "addEventListener('beforeprint', () => (window.printed = byId('error').layout.width))"
        )
        pages = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
        assert (
            page.evaluate("printed")
            < 700
            < page.locator("#error").evaluate("it => it.layout.width")
        )
    text = " ".join(" ".join(one.extract_text() for one in pages).split())
    assert (text.count("Lifetime error"), text.count("wipe 2d")) == (24, 24)
    assert all(part in text for part in ("cam-24 wipe 2d", '"torch":', "stands training well"))
