"""The history behind the charts, and what the health checks mean."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import cli
from stream_tta.dashboard.cells import for_spreadsheet
from stream_tta.dashboard.metrics.pulse import Pulse
from stream_tta.dashboard.page.chart import chart_of
from stream_tta.dashboard.page.summary import headline
from stream_tta.dashboard.page.view import Account, View
from stream_tta.evaluator import history
from stream_tta.evaluator.history import History
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import summarise
from stream_tta.snapshots.notices import KEPT_NOTICES, Notice, Posting
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.log import Footing, Incoming, Topic
from stream_tta.transport.offsets import Offsets
from stream_tta.transport.records import Label, Prediction


def feed(join, topic, record):
    join.feed(topic, Incoming(0, join.position(topic), b"cam", record.pack(), 0))


def answer(join, number, time=None, **fields):
    fields = {"label": 0, "confidence": 1.0, "frozen_label": 1, "model_version": 0} | fields
    when = number if time is None else time
    feed(join, Topic.PREDICTIONS, Prediction(id=str(number), sensor="cam", time=when, **fields))


def label(join, number, truth, **fields):
    feed(join, Topic.LABELS, Label(id=str(number), truth=truth, **fields))


@given(st.lists(st.tuples(st.integers(0, 79), st.integers(0, 2))), st.sampled_from([None, 100]))
def test_a_history_adds_up_to_the_totals_through_merges_and_corrections(labels, window):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("WINDOW_FRAMES", 3), ("MOST_STRETCHES", 8), ("FINE_STRETCHES", 2)):
            patch.setattr(history, name, value)
        join = Join(1000)
        for number in range(80):
            answer(join, number)
        for number, truth in labels:
            label(join, number, truth, late=True, window=window)
    own, results = History(join.history.save()).sensors["cam"], summarise([join.totals], {})
    assert [len(own), own[-2].answered, sum(s.answered for s in own)] == [8, 3, 80]
    assert sum(s.frames for s in own) == (frames := results["frames"])
    for count, key in (("wrong", "error"), ("frozen_wrong", "frozen_error")):
        assert sum(getattr(s, count) for s in own) == round(frames * (results[key] or 0) / 100)


def test_a_chart_follows_the_error_and_shades_only_a_domain_that_leads():
    join = Join(1000)
    for number in range(600):
        domain = "fog" if number < 200 else "snow" if number < 400 else "abc"[number % 3]
        answer(join, number, 100 * number, drift=float("nan"))
        label(join, number, int(200 <= number < 400), domain=domain)
    chart = chart_of(list(join.history.sensors.values()), [], {"scenario": "continual"})
    assert chart["error"][0]["y"] == pytest.approx([0, 0, 100, 100, 0, 0], abs=1)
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
    chart = chart_of(list(join.history.sensors.values()), [], {})
    assert set(chart["changed"][0]["y"]) - {None} == {100}
    assert json.dumps(chart, allow_nan=False)


def test_snapshots_crowd_out_no_event(redis_client, name):
    def notices(kind, count):
        return [Notice(kind=kind, name="", message="", time=n, created=0) for n in range(count)]

    (store := RedisStore(redis_client, name, 0)).claim()
    store.post(Posting({"a": b"old"}, notices("event", 1)))
    store.post(Posting({"a": b"new"}, notices("snapshot", 500)))
    kept = notices("event", 1) + notices("snapshot", 500)[-KEPT_NOTICES:]
    assert store.posted() == ({"a": b"new"}, kept)


@pytest.mark.parametrize(
    ("positions", "end", "blocked", "fault"),
    [
        ([5, 5, 5], 5, None, None),
        ([1, 2, 3], 9, None, None),
        ([5, 5, 5], 9, None, "records are waiting"),
        ([5, 0, 5], 9, None, "records are waiting"),  # it replays, and fails at the same place
        ([5, 5, 5], None, None, "Kafka does not answer"),
        ([5, 5, 5], 5, "It waits", "It waits"),
    ],
)
def test_health_is_progress_or_nothing_to_do(positions, end, blocked, fault, monkeypatch):
    now = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    pulse = Pulse("worker", lambda: Footing({0: positions[now[0] // 10]}, blocked, None), 15)
    for now[0] in (0, 10, 20):
        pulse.beat(end and Offsets({0: end}, {}))
    assert pulse.unhealthy() == pulse.unready() == (fault and f"No progress for 20 s: {fault}")


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " =", "\t="])
def test_no_cell_starts_a_formula(start):
    assert (for_spreadsheet(f"{start}1"), for_spreadsheet(f"a{start}")) == (
        f"'{start}1",
        f"a{start}",
    )


def test_a_mistake_is_json_too():
    result = cli("evaluate", log_format="json")
    assert result.returncode == 2
    assert json.loads(result.stderr)["message"].startswith("--name is required")


def test_neither_an_unset_clock_nor_a_retired_sensor_stretches_the_latest():
    joins, now = (Join(1000), Join(1000)), 1_800_000_000_000
    for number in range(400):
        answer(joins[0], number, number and now + 100 * number)
        answer(joins[1], number, now - 10**10 + 100 * number)
    view = View("", summarise([], {}), [Account(j.history, Posting({}, [])) for j in joins])
    assert view.chart(recent=True)["range"] == [
        "2027-01-15 08:00:09.900",
        "2027-01-15 08:00:39.900",
    ]


@pytest.mark.parametrize(
    ("ours", "frozen", "tone"),
    [(0, [1], "good"), (1, [0], "bad"), (0, [0], "unknown"), (1, [0, None], "unknown")],
)
def test_the_verdict_needs_a_clear_gap_on_the_same_frames(ours, frozen, tone):
    join = Join(1000)
    for number in range(100):
        answer(join, number, label=ours, frozen_label=frozen[number % len(frozen)])
        label(join, number, 0)
    assert headline(summarise([join.totals], {}), [join.history])["tone"] == tone
