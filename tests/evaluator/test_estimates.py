"""Errors without labels, and what labels make of them."""

import copy
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from joining import answered, results, say
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.totals import Totals
from stream_tta.feeds.store import Posting
from stream_tta.reporting.cells import error_of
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
    assert own["recent_error"] == pytest.approx(100 * np.mean(truths[-own["recent_frames"] :]))
    assert 225 <= own["recent_frames"] < 230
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


def test_a_review_makes_up_for_such_a_choice_and_is_none_itself():
    join, predictions, truths = camera()
    doubtful = np.argsort([-one.risk for one in predictions])[:40].tolist()
    drawn = draw(predictions, 1200, 0)
    assert min(one.stands_for for one in drawn) == 1
    assert not labelled(join, truths, drawn)["unfair_labels"]
    picked = [(n, None) for n in doubtful]
    both = labelled(join, truths, [*picked, *draw(predictions, 200, 0)])
    assert (both["unfair_labels"], results_warnings(both)) == (False, [])
    assert both["estimated_error"] == pytest.approx(100 * np.mean(truths), abs=3)
    (own,) = both["sensors"]
    assert error_of(own, "recent_").value == pytest.approx(100 * np.mean(truths[-230:]), abs=5)


def test_one_sensors_labels_do_not_speak_for_the_fleet():
    join, predictions, truths = camera(500)
    for n in range(500):
        say(join, answered(n, "bad", risk=0.5, frozen_risk=0.5, risk_margin=0.07), "bad")
    found = labelled(join, truths, draw(predictions, 450, 0))
    assert headline(found, [])["tiles"][0][0] == "Estimated error, adapted"
    assert (found["unfair_labels"], found["represented"]) == (True, pytest.approx(50, abs=1))
    bad, reviewed = (one["estimated_error"] for one in found["sensors"])
    assert (bad, found["estimated_error"]) == pytest.approx((50, (50 + reviewed) / 2), abs=0.1)


def page_of(join):
    return View("", results(join), [PartitionView(join.totals, Posting({}, []))])


def test_a_review_of_a_fleet_corrects_risks_that_are_far_off_and_every_figure_agrees():
    _, predictions, truths = camera(4000, overconfidence=3)
    join, names = Join(10**5), [f"cam-{n % 20}" for n in range(4000)]
    for name, one in zip(names, predictions, strict=True):
        say(join, one.model_copy(update={"sensor": name}), name)
    saved, held = (join.totals.pack(), join.waiting.save(), None, join.history.save()), 0
    for seed in range(20):
        join = Join(10**5, Totals.model_validate_json(saved[0]), *saved[1:])
        for n, weight in draw(predictions, 200, seed):
            say(join, Label(id=str(n), truth=truths[n], stands_for=weight), names[n])
        low, high = (view := page_of(join)).results["estimated_error_interval"]
        held += low < 100 * np.mean(truths) < high
    assert held >= 18
    rows = view.overview()["sensors"]
    assert view.results["estimated_error"] == pytest.approx(
        np.mean([r["estimated_error"] for r in rows])
    )
    assert [view.scope(r["sensor"])["tiles"][0][1] for r in rows] == [r["errors"][1] for r in rows]


def test_when_labels_stop_the_chart_goes_on_and_the_verdict_does_not():
    join = Join(10**5)
    for n in range(3000):
        say(join, answered(n, risk=0.05 if n < 1600 else 0.5, frozen_risk=0.9, risk_margin=0.07))
        if n < 1000:
            say(join, Label(id=str(n), truth=0))
    say(join, Label(id="2999", truth=0, domain="fog"))
    scope = page_of(join).scope()
    curves = {one["name"]: one["y"] for one in scope["chart"]["error"]}
    assert all(
        (a is None) != (b is None)
        for a, b in zip(curves["Adapted"], curves["Adapted, estimated"], strict=True)
    )
    assert curves["Adapted, estimated"][-1] > 40
    assert "Frozen, estimated" not in curves
    assert scope["tables"][0]["rows"][-1][:4] == ("fog", "0", "1", "-")


def test_labels_on_all_the_frames_that_differ_fix_the_gain_and_without_any_it_is_not_shown():
    join, predictions, _ = camera()
    assert headline(results(join), [])["tiles"][1] == ("Error, frozen", "-", "it takes labels")
    differing = [n for n, one in enumerate(predictions) if one.frozen_label]
    found = labelled(join, [0] * 2000, [(n, None) for n in differing])
    assert (found["gain"], found["gain_is_exact"]) == (pytest.approx(len(differing) / 20), True)
    assert f"helping: {len(differing) / 20:.1f} points" in headline(found, [])["verdict"]
    assert results_warnings(found) == []


def test_the_chart_has_the_alerts_limit_and_the_tile_the_highest_drift():
    join = Join(1000)
    join.error_limit = 12
    for n, sensor in product(range(200), "ab"):
        say(join, answered(n, sensor, drift=0.5 if n < 100 else 0.1), sensor)
    view = page_of(join)
    view.results["manifest"]["simulation"] = {"error_limit": 25, "events": [], "duration": 200}
    assert view.chart()["limits"]["error"] == 12
    assert ("Highest drift", "0.500", "now 0.100") in view.scope()["tiles"]


def test_a_label_for_a_frame_whose_id_was_reused_scores_no_other():
    join = Join(1000)
    for time in (5, 9):
        say(join, answered(1, time=time))
    say(join, Label(id="1", truth=1, time=5, late=True))
    assert (results(join)["frames"], results(join)["unmatched_labels"]) == (0, 1)
    say(join, Label(id="1", truth=0, time=9, late=True))
    assert results(join)["error"] == 0


def test_a_banner_says_how_a_camera_is_now_and_its_alert_since_which_frame():
    join = Join(10**4)
    for n in range(900):
        now = (
            {"risk": 0.9, "diagnosis": "dark"}
            if n >= 600
            else {"risk": 0.4, "diagnosis": "blurred"}
        )
        say(join, answered(n, **now if n >= 300 else {"risk": 0.1}))
    (banner,) = page_of(join).scope()["firing"]
    assert banner.startswith(
        "≈ 90% of the latest answers for 'cam' are wrong (limit 25%). Its frames look dark."
    )
    assert "blurred, since about the frame '300'" in results(join)["firing"][-1]["message"]


def test_late_labels_move_the_chart_and_the_alert_with_the_estimate():
    join, predictions, truths = camera(1000, overconfidence=3)
    join.error_limit = 10
    for number, weight in draw(predictions, 200, 0):
        say(join, Label(id=str(number), truth=truths[number], stands_for=weight, late=True))
    found, own = (
        results(join),
        PartitionView(join.totals, Posting({}, []), None, None),
    )
    chart = View("", found, [own]).chart()
    curves = [one["y"] for one in chart["error"] if one["name"].startswith("Adapted")]
    curve = [value for own in curves for value in own if value is not None]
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
