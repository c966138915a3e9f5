"""The page's figures and charts, without a browser."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import summarise
from stream_tta.feeds.store import Posting
from stream_tta.prediction import Prediction
from stream_tta.reporting.cells import for_spreadsheet
from stream_tta.reporting.page.summary import headline
from stream_tta.reporting.page.view import PartitionView, View
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Label


def feed(join, topic, record):
    join.feed(topic, Incoming(0, join.position(topic), b"cam", record.pack(), 0))


def answer(join, number, time=None, **fields):
    fields = {"label": 0, "confidence": 1.0, "frozen_label": 1, "model_version": 0} | fields
    when = number if time is None else time
    feed(join, Topic.PREDICTIONS, Prediction(id=str(number), sensor="cam", time=when, **fields))


def chart_of(join, manifest):
    return View(
        "", summarise([join.totals], manifest), [PartitionView(join.totals, Posting({}, []))]
    ).chart()


def label(join, number, truth, **fields):
    feed(join, Topic.LABELS, Label(id=str(number), truth=truth, **fields))


def test_a_chart_follows_the_error_and_shades_only_a_domain_that_leads():
    join = Join(1000)
    for number in range(600):
        domain = "fog" if number < 200 else "snow" if number < 400 else "abc"[number % 3]
        answer(join, number, 100 * number, drift=float("nan"))
        label(join, number, int(200 <= number < 400), domain=domain)
    chart = chart_of(join, {"scenario": "continual"})
    assert chart["error"][0]["y"] == pytest.approx([0] * 5 + [100] * 5 + [0] * 5, abs=3)
    assert [(b["name"], round(b["from"], -1), round(b["to"], -1)) for b in chart["bands"]] == [
        ("fog", 0, 200),
        ("snow", 200, 400),
    ]
    assert chart["drift"] == []


@given(st.lists(st.sampled_from([0, -1, 1_800_000_000_000, 2**63 - 1]), min_size=1, max_size=3))
def test_any_clock_gives_a_chart(times):
    join = Join(1000)
    for number in range(100 * len(times)):
        answer(join, number, times[number // 100])
    chart = chart_of(join, {})
    assert set(chart["changed"][0]["y"]) - {None} == {100}
    assert json.dumps(chart, allow_nan=False)


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " =", "\t="])
def test_no_cell_starts_a_formula(start):
    assert (for_spreadsheet(f"{start}1"), for_spreadsheet(f"a{start}")) == (
        f"'{start}1",
        f"a{start}",
    )


def test_neither_an_unset_clock_nor_a_retired_sensor_stretches_the_latest():
    joins, now = (Join(1000), Join(1000)), 1_800_000_000_000
    for number in range(400):
        answer(joins[0], number, number and now + 100 * number)
        answer(joins[1], number, now - 10**10 + 100 * number)
    view = View("", summarise([], {}), [PartitionView(j.totals, Posting({}, [])) for j in joins])
    assert view.chart(recent=True)["range"] == [
        "2027-01-15 08:00:30.000",
        "2027-01-15 08:00:39.900",
    ]


def test_one_label_leaves_the_headline_to_the_estimate():
    join = Join(1000)
    for number in range(500):
        answer(join, number, risk=0.25, risk_margin=0.07, drift=0.3)
    label(join, 3, 0)
    shown = headline(summarise([join.totals], {}), [])
    tiles = {name: value for name, value, *_ in shown["tiles"]}
    assert (tiles["Estimated error, adapted"], tiles["Drift"]) == ("≈ 25%", "0.300")
    assert shown["tone"] == "unknown"


@pytest.mark.parametrize(
    ("ours", "frozen", "tone"),
    [(0, [1], "good"), (1, [0], "bad"), (0, [0], "unknown"), (1, [0, None], "unknown")],
)
def test_the_verdict_needs_a_clear_gap_on_the_same_frames(ours, frozen, tone):
    join = Join(1000)
    for number in range(100):
        answer(join, number, label=ours, frozen_label=frozen[number % len(frozen)])
        label(join, number, 0)
    assert headline(summarise([join.totals], {}), [])["tone"] == tone
