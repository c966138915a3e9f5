"""Fleets whose truth is known: the intervals hold it, however and whenever frames are labelled."""

from collections import Counter

import numpy as np
import pytest

from joining import answered, results, say
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.reckoning import recent_of
from stream_tta.review.drawing import draw
from stream_tta.transport.records import Label

MARGIN = 0.07
PLANS = ("none", "review", "one camera", "stopped", "stopped, reviewed", "differing", "sprinkled")


def play(chance, plan):
    """Its join, and for each sensor whether each model was wrong on each frame."""
    join, predictions, truths = Join(10**5), [], []
    cameras, frames = [(1, 2400), (4, 600), (12, 300)][chance.integers(3)]
    # The risks are off for the model, for each camera and for each fault, as far as they say.
    bias, helps = chance.normal(0, MARGIN / 3), chance.uniform(0.1, 0.9)
    for camera in range(cameras):
        faulty = np.arange(frames) >= frames * chance.uniform(0.3, 1.5)
        risks = np.where(faulty, chance.beta(1, 1.5, frames), chance.beta(0.4, 3, frames))
        off = bias + chance.normal(0, MARGIN / 4) + faulty * chance.normal(0, MARGIN / 4)
        chances = risks + off * 2 * np.sqrt(risks * (1 - risks))
        differs = chance.random(frames) < np.where(faulty, 0.3, 0.05) + risks / 4
        wrong = chance.random(frames) < chances
        theirs = wrong & differs & (chance.random(frames) > np.where(faulty, 1 - helps, helps))
        truths += np.where(theirs, 1, 2 * wrong).tolist()
        for n, (risk, other, fault) in enumerate(zip(risks, differs, faulty, strict=True)):
            own = {"risk": risk, "risk_margin": MARGIN, "diagnosis": "dark" if fault else None}
            frozen = {"frozen_label": int(other), "frozen_risk": 1 - risk / 2 if other else risk}
            predictions.append(answered(n, f"cam-{camera}", **own, **frozen))
    for one in predictions:
        say(join, one, one.sensor)

    labels = []
    if plan.startswith("stopped"):
        labels += [(n, None) for n in range(len(truths)) if n % frames < frames // 3]
    if "review" in plan:
        labels += draw(predictions, 200, int(chance.integers(999)))
    if plan == "one camera":
        labels += draw(predictions[:frames], 100, 0)
    if plan == "differing":
        labels += [(n, None) for n, one in enumerate(predictions) if one.frozen_label]
    if plan == "sprinkled":
        labels += [(n, None) for n in chance.choice(len(truths), 150, replace=False)]
    for n, weight in labels:
        label = Label(id=predictions[n].id, truth=truths[n], stands_for=weight)
        say(join, label, predictions[n].sensor)
    answers = np.array([(one.label, one.frozen_label) for one in predictions])
    return join, (answers != np.array(truths)[:, None]).reshape(cameras, frames, 2)


@pytest.mark.full
@pytest.mark.parametrize("plan", PLANS)
def test_each_interval_holds_the_truth_nine_times_in_ten(plan, monkeypatch):
    monkeypatch.setattr(Join, "_check", lambda *_: None)  # alerts change no figure
    missed, cases = Counter(), 100
    for seed in range(cases):
        join, wrong = play(np.random.default_rng([seed, PLANS.index(plan)]), plan)
        fleet = results(join)
        own, recent = fleet["sensors"][0], recent_of(join.history.sensors["cam-0"])
        for name, row, prefix, mistakes in (
            ("fleet", fleet, "", wrong.reshape(-1, 2)),
            ("sensor", own, "", wrong[0]),
            ("recent", own, "recent_", wrong[0, -sum(one.answered for one in recent) :]),
        ):
            ours, theirs = 100 * mistakes.mean(0)
            truths = {"estimated_error": ours, "estimated_frozen_error": theirs}
            truths |= {"gain": theirs - ours} if row["frames"] and not prefix else {}
            for key, truth in truths.items():
                low, high = row[f"{prefix}{key}_interval"]
                missed[name, key] += not low - 1e-9 <= truth <= high + 1e-9
        errors, weights = (
            [one[k] for one in fleet["sensors"]] for k in ("estimated_error", "answered")
        )
        assert fleet["estimated_error"] == pytest.approx(np.average(errors, weights=weights))
    assert max(missed.values()) <= cases // 10, missed
