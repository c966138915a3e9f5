import random

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from joining import fed, label, prediction, results
from stream_tta.evaluator.join import MAX_DOMAINS, Join
from stream_tta.evaluator.totals import Totals
from stream_tta.evaluator.waiting import LEAD
from stream_tta.reporting.tables import results_report


@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_neither_arrival_order_nor_restarts_nor_redelivery_change_the_totals(seed):
    rng = random.Random(seed)
    frames = [
        (n // 2, "ab"[n % 2], rng.randrange(2), rng.choice(["fog", "snow"])) for n in range(1300)
    ]
    predictions = [prediction(n, i, s, rng.randrange(2)) for n, (i, s, _, _) in enumerate(frames)]
    expected = results(
        fed(Join(10_000), [label(n, *f) for n, f in enumerate(frames)] + predictions)
    )
    assert expected["frames"] == 1300

    rng.shuffle(frames)
    sides = [iter([label(n, *f) for n, f in enumerate(frames)]), iter(predictions)]
    mixed = [next(sides[side]) for side in rng.sample([0, 1] * 1300, 2600)]
    cut = rng.randrange(2600)
    first = fed(Join(10_000), mixed[:cut])
    totals = Totals.model_validate_json(first.totals.model_dump_json())
    second = Join(
        10_000,
        totals,
        msgpack.unpackb(msgpack.packb(first.waiting.save())),
        first.scored.save(),
        first.history.save(),
    )
    assert results(fed(second, mixed[rng.randint(0, cut) :])) == expected


def test_rolling_error_covers_the_last_500_frames():
    join = fed(Join(10_000), [label(n, n) for n in range(1000)])
    fed(join, [prediction(n, n, answer=int(n < 550)) for n in range(1000)])
    (domain,) = results(join)["domains"]
    assert (domain["error"], domain["rolling_error"], domain["rolling_frozen_error"]) == (
        55,
        10,
        100,
    )


def test_labels_that_run_ahead_are_paused_until_a_prediction_needs_more():
    join = fed(Join(100_000), [label(n, n) for n in range(LEAD - 1)])
    assert not join.waiting.labels_ahead
    assert fed(join, [label(LEAD, LEAD)]).waiting.labels_ahead
    assert not fed(join, [prediction(0, "later")]).waiting.labels_ahead


def test_the_horizon_is_measured_in_predictions():
    join = fed(Join(10), [label(n, n) for n in range(50)])
    assert results(join)["unmatched_labels"] == 0
    fed(join, [prediction(n, n) for n in range(5)] + [prediction(n, f"x{n}") for n in range(5, 99)])
    assert (results(join)["frames"], results(join)["unmatched_labels"]) == (5, 45)
    assert len(join.waiting.save()["guesses"]) == 11


@pytest.mark.parametrize("strays", [0, 1])
def test_sparse_labels_that_are_read_early_are_all_scored(strays):
    ids = [name for n in range(0, 3000, 10) for name in [n, f"stray{n}"][: 1 + strays]]
    labels, join = [label(offset, name) for offset, name in enumerate(ids)][::-1], Join(100)
    for n in range(3000):
        while labels and not join.waiting.labels_ahead:
            join.feed(*labels.pop())
        join.feed(*prediction(n, n))
        assert join.totals.waiting_labels <= 62
    assert results(join)["frames"] == 300


def test_domains_past_the_limit_are_counted_together():
    count = MAX_DOMAINS + 5
    join = fed(
        Join(10), [r for n in range(count) for r in (label(n, n, domain=str(n)), prediction(n, n))]
    )
    *kept, other = results(join)["domains"]
    assert (len(kept), other["domain"], other["frames"]) == (MAX_DOMAINS, "other", 5)


def test_partitions_are_pooled_by_frames():
    one = fed(Join(10), [label(0, 0), prediction(0, 0, answer=1, sent=1000)])
    three = fed(
        Join(10),
        [r for n in range(3) for r in (label(n, n, "t"), prediction(n, n, "t", sent=3000))],
    )
    pooled = results(one, three)
    assert (pooled["error"], pooled["frames_per_second"], len(pooled["domains"])) == (25, 1.5, 1)
    assert results(Join(10))["error"] is None


def test_a_domains_name_stays_text_in_the_terminal():
    join = fed(Join(10), [label(0, 0, domain="[/b]\x1b[2J"), prediction(0, 0)])
    console = Console(width=120)
    with console.capture() as capture:
        console.print(results_report(results(join)))
    assert r"[/b]\x1b[2J" in capture.get()
