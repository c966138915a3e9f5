"""Labels that come late, twice or corrected."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from joining import fed, label, prediction, results
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.store import TotalsStore
from stream_tta.reporting.tables import results_report
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Label


def scores(join):
    found = results(join)
    domains = {d.pop("domain"): d for d in found["domains"]}
    return found["frames"], found["error"], found["frozen_error"], domains


@given(st.integers(0, 2**32))
def test_only_each_frames_last_label_counts_whenever_the_others_came(seed):
    rng = random.Random(seed)
    answers = [prediction(n, n, answer=rng.randrange(2)) for n in range(400)]
    drafts = [(rng.randrange(400), "s", rng.randrange(2), rng.choice("ab")) for _ in range(500)]
    last = {draft[0]: draft for draft in drafts}
    expected = fed(Join(1000), answers + [label(n, *d) for n, d in enumerate(last.values())])

    sides = [iter(label(n, *d) for n, d in enumerate(drafts)), iter(answers)]
    join = fed(Join(1000), [next(sides[side]) for side in rng.sample([0] * 500 + [1] * 400, 900)])
    assert scores(join) == scores(expected)
    found = results(join)
    assert found["repeated_labels"] + found["corrected_labels"] == 500 - len(last)
    assert (found["coverage"], found["waiting_labels"]) == (len(last) / 4, 0)


def test_a_late_correction_lands_in_its_frames_window_after_a_restart(redis_client, name):
    join = fed(Join(5000), [r for n in range(1000) for r in (prediction(n, n), label(n, n))])
    store = TotalsStore(redis_client, name)
    store.save(0, store.pack(join))
    join = store.load(0, 5000)

    def correct(offset, frame):
        value = Label(id=str(frame), truth=1).pack()  # with no domain, so the first label's stands
        join.feed(Topic.LABELS, Incoming(0, offset, b"s", value, 0))
        (domain,) = results(join)["domains"]
        return domain["frames"], domain["error"], domain["rolling_error"]

    assert correct(1000, 10) == (1000, 0.1, 0)
    assert correct(1001, 990) == correct(1002, 990) == (1000, 0.2, 0.2)
    assert (results(join)["corrected_labels"], results(join)["repeated_labels"]) == (2, 1)


def test_the_horizon_bounds_what_is_kept_for_corrections():
    join = fed(Join(50), [r for n in range(500) for r in (prediction(n, n), label(n, n))])
    assert len(join.scored) == 50
    fed(join, [label(500, 0, truth=1)] + [prediction(n, n) for n in range(500, 600)])
    assert (results(join)["error"], results(join)["unmatched_labels"]) == (0, 1)


def test_an_id_that_is_used_again_belongs_to_the_new_frame():
    join = Join(1000)
    for lap in (0, 1):
        fed(join, [label(10 * lap + n, n, truth=lap) for n in range(10)])
        fed(join, [prediction(10 * lap + n, n, answer=lap) for n in range(10)])
    found = results(join)
    assert (found["frames"], found["error"], found["corrected_labels"]) == (20, 0, 0)


def test_late_labels_for_forgotten_frames_do_not_hold_up_those_behind_them():
    join = fed(Join(200), [prediction(n, n) for n in range(400)])
    for n in range(400):
        assert not join.waiting.labels_ahead
        value = Label(id=str(n), truth=0, late=True).pack()
        join.feed(Topic.LABELS, Incoming(0, n, b"s", value, 0))
    assert results(join)["frames"] == 201


def test_no_labels_is_unknown_and_a_few_give_a_wide_interval():
    join = fed(Join(1000), [prediction(n, n, answer=int(n % 5 == 0)) for n in range(200)])
    found, console = results(join), Console(width=120)
    assert (found["error"], found["error_interval"], found["coverage"]) == (None, None, 0)
    with console.capture() as capture:
        console.print(results_report(found))
    assert "the gain is unknown" in capture.get()
    found = results(fed(join, [label(n, n) for n in range(10)]))
    assert (found["error"], found["sensors"][0]["coverage"]) == (20, 5)
    assert found["error_interval"] == pytest.approx([5.67, 50.98], abs=0.01)
