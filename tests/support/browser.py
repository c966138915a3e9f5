"""The system's Chromium, headless, and a page that records what it should never do."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

import system_packages

DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 844}
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=system_packages.browser(), args=_FLAGS)
        yield browser
        browser.close()


@contextmanager
def visiting(browser, url, viewport=DESKTOP, **options):
    """A file is opened offline. No script may fail, open a dialogue or ask another host."""
    is_file = url.startswith("file:")
    context = browser.new_context(viewport=viewport, offline=is_file, **options)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda r: r.url.startswith((url, "data:", "blob:")) or faults.append(r.url))
    page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
    try:
        page.goto(url)
        yield page
    finally:
        context.close()
    assert faults == []


def curves(page, chart="error"):
    """What a chart has drawn, by the names in its legend."""
    drawn = page.locator(f"#{chart}").evaluate("it => it.data.map(t => [t.name, t.y])")
    return dict(drawn)


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
