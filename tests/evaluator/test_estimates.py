"""Errors without labels, and what labels make of them."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from joining import answered, results, say
from stream_tta.evaluator.join import Join
from stream_tta.feeds.store import Posting
from stream_tta.reporting.page.summary import headline
from stream_tta.reporting.page.view import PartitionView, View
from stream_tta.reporting.tables import results_warnings
from stream_tta.review.drawing import draw
from stream_tta.transport.records import Label


def camera(frames=2000, overconfidence=1.0):
    """Its join, its predictions and their truths. Doubtful answers differ from the frozen ones."""
    generator, join = np.random.default_rng(0), Join(10**5)
    chances = generator.beta(0.3, 1.5, frames)
    truths = (generator.random(frames) < chances).astype(int).tolist()
    predictions = [
        answered(
            n,
            risk=r,
            frozen_risk=1 - r if r > 0.3 else r,
            frozen_label=int(r > 0.3),
            risk_margin=0.07,
        )
        for n, r in enumerate((chances / overconfidence).tolist())
    ]
    for one in predictions:
        say(join, one)
    return join, predictions, truths


def labelled(join, truths, drawn):
    join = copy.deepcopy(join)
    for number, weight in drawn:
        say(join, Label(id=str(number), truth=truths[number], stands_for=weight))
    return results(join)


def test_with_no_labels_the_estimate_is_the_mean_risk_and_with_all_it_is_the_error():
    join, predictions, truths = camera(600, overconfidence=2)
    unaided = results(join)
    assert unaided["estimated_error"] == pytest.approx(
        100 * np.mean([p.risk for p in predictions]), abs=0.05
    )
    assert (unaided["error"], unaided["gain_interval"], unaided["rough"]) == (None, None, True)
    known = labelled(join, truths, [(n, 1) for n in range(600)])
    assert known["estimated_error_interval"] == pytest.approx([known["error"]] * 2)
    assert known["estimated_frozen_error"] == pytest.approx(known["frozen_error"])
    assert known["domains"][0]["estimated_error"] == unaided["estimated_error"]
    (own,) = known["sensors"]
    assert own["recent_error"] == pytest.approx(100 * np.mean(truths[-250:]))
    assert own["recent_estimated_error"] == pytest.approx(own["recent_error"])


def test_intervals_from_a_review_hold_the_truth_though_the_risks_are_far_off():
    join, predictions, truths = camera(1000, overconfidence=2)
    found = [labelled(join, truths, draw(predictions, 200, seed)) for seed in range(20)]
    truth = 100 * np.mean(truths)
    for key in ("error", "estimated_error"):
        assert np.mean([one[key] for one in found]) == pytest.approx(truth, abs=1.5)
        bounds = np.array([one[f"{key}_interval"] for one in found])
        assert ((bounds[:, 0] < truth) & (truth < bounds[:, 1])).sum() >= 18
        assert np.diff(bounds).mean() < 13
    assert not any(one["unfair_labels"] for one in found)


def test_labels_that_were_picked_for_their_doubt_are_named_and_move_little():
    join, predictions, truths = camera()
    doubtful = np.argsort([-one.risk for one in predictions])[:40].tolist()
    picked = labelled(join, truths, [(n, None) for n in doubtful])
    assert picked["error"] > 60
    assert picked["estimated_error"] == pytest.approx(results(join)["estimated_error"], abs=1)
    assert "'cam' are no fair sample" in results_warnings(picked)[0]
    assert results_warnings(labelled(join, truths, [(n, None) for n in range(0, 2000, 50)])) == []


def test_an_earlier_review_hides_no_such_choice_and_is_none_itself():
    join, predictions, truths = camera()
    doubtful = np.argsort([-one.risk for one in predictions])[:40].tolist()
    drawn = draw(predictions, 1200, 0)
    assert min(one.stands_for for one in drawn) == 1
    assert not labelled(join, truths, drawn)["unfair_labels"]
    picked = [(n, None) for n in doubtful]
    assert labelled(join, truths, [*draw(predictions, 200, 0), *picked])["unfair_labels"]


def test_one_sensors_labels_do_not_speak_for_the_fleet():
    join, predictions, truths = camera(500)
    for n in range(500):
        say(join, answered(n, "bad", risk=0.5, frozen_risk=0.5, risk_margin=0.07), "bad")
    found = labelled(join, truths, draw(predictions, 450, 0))
    assert headline(found, [])["tiles"][0][0] == "Estimated error, adapted"
    assert "some sensors have none" in results_warnings(found)[0]


def test_late_labels_move_the_chart_and_the_alert_with_the_estimate():
    join, predictions, truths = camera(1000, overconfidence=3)
    join.error_limit = 10
    for number, weight in draw(predictions, 200, 0):
        say(join, Label(id=str(number), truth=truths[number], stands_for=weight, late=True))
    found, own = (
        results(join),
        PartitionView(join.totals, join.history, Posting({}, []), None, None),
    )
    chart = View("", found, [own]).chart()
    (curve,) = [one["y"] for one in chart["error"] if one["name"] == "Adapted, estimated"]
    assert np.mean(curve) == pytest.approx(found["estimated_error"], abs=1)
    assert (chart["bands"], [one["kind"] for one in found["firing"]]) == ([], ["error"])


@pytest.mark.parametrize("truth", [0, 1])
def test_one_label_hardly_moves_the_estimate(truth):
    join, *_ = camera(500)
    moved = labelled(join, [truth] * 500, [(7, None)])["estimated_error"]
    assert moved == pytest.approx(results(join)["estimated_error"], abs=1.5)


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 1), st.sampled_from([2, 7.3]))))
def test_only_a_frames_latest_label_counts(labels):
    ends = []
    for sent in (labels, [(n, *rest) for n, rest in {n: rest for n, *rest in labels}.items()]):
        join, *_ = camera(30)
        for number, truth, weight in sent:
            say(join, Label(id=str(number), truth=truth, stands_for=weight))
        ends.append(results(join)["sensors"])
    assert ends[0] == ends[1]


@given(st.integers(1, 60), st.integers(0, 60), st.integers(2, 80))
def test_a_draw_stands_for_all_frames_and_favours_those_that_differ(alike, differing, count):
    predictions = [answered(n, frozen_label=int(n < differing)) for n in range(alike + differing)]
    drawn = draw(predictions, count, 0)
    assert len({one.number for one in drawn}) == min(count, len(predictions))
    assert sum(one.stands_for for one in drawn) == pytest.approx(len(predictions))
    assert sum(one.number < differing for one in drawn) >= min(differing, len(drawn) // 2)
