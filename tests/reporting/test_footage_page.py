"""What a person does with the page of a run on footage."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from adapting import CLEAN, corrupted
from browser import PHONE, visiting
from filming import write_images
from harness import read_csv
from routes import listens
from stream_tta import RunSettings, run

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yard")
    for name in ("gate", "dock", "roof"):
        write_images(folder / name, corrupted(CLEAN[:150], "fog"))
    return {"bundle": "sample", "method": "bn", "footage": str(folder), "error_limit": 1}


def test_the_report_shows_the_changed_frames_and_serves_a_keyboard_and_a_phone(
    given, browser, tmp_path
):
    run(RunSettings(**given, out=tmp_path))
    changed = [row for row in read_csv(tmp_path) if row["changed"] == "1"]
    with visiting(browser, (tmp_path / "report.html").as_uri()) as page:
        expect(page.locator("#changes-count")).to_contain_text(f"of {len(changed)}, ")
        shown = page.locator("#changes figure", has_text=changed[-1]["id"]).filter(
            has_text=changed[-1]["sensor"]
        )
        expect(shown.locator("b")).to_have_text(changed[-1]["class_name"])
        expect(shown.locator("s")).to_have_text(changed[-1]["frozen_class_name"])
        expect(shown.locator("img")).to_be_visible()

        page.locator("#error .legendtoggle").first.press("Enter")
        page.wait_for_function(
            "() => document.getElementById('error').data[0].visible == 'legendonly'"
        )
        page.locator(".sensor button").nth(1).focus()
        page.evaluate("() => draw()")
        assert page.evaluate("() => document.activeElement.textContent") == "gate"
        layout = page.evaluate("() => withTitles('error').layout")
        assert layout["title"]["text"].startswith("Error over time: yard")
        assert layout["yaxis"]["title"]["text"] == "Error"
    with visiting(browser, (tmp_path / "report.html").as_uri(), PHONE) as page:
        expect(page.locator("#warnings summary")).to_have_text("And 2 more")
        assert page.locator("#verdict").bounding_box()["y"] < PHONE["height"] / 2


def test_the_page_of_a_run_that_has_ended_still_works_and_names_the_report(
    given, browser, tmp_path, free_port
):
    port, opened = free_port(), threading.Event()
    settings = RunSettings(**given, out=tmp_path, dashboard=True, port=port)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, settings, lambda _: opened.wait(60))
        while not (running.done() or listens(port)):
            opened.wait(0.05)
        with visiting(browser, f"http://127.0.0.1:{port}/") as page:
            expect(page.locator("#connection")).not_to_have_text("Connecting")
            opened.set()
            running.result()
            expect(page.locator("#ended")).to_contain_text(str(tmp_path / "report.html"))
            page.locator("#sensor").select_option("roof")
            expect(page.locator("#title")).to_contain_text(": roof")
