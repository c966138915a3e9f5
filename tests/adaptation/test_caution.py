"""Leaning on the frozen model."""

import numpy as np
import pytest

from adapting import CLEAN, TRUTHS, adapter, corrupted, error, feed, state
from harness import TINY
from stream_tta.adaptation.drift import Drift, FrozenAnswer
from stream_tta.adaptation.live.caution import Caution


def test_the_frozen_model_answers_until_the_sensor_changes():
    model = adapter(method="bn", class_prior=False)
    clean = feed(model, CLEAN[:150])
    assert [p.label for p in clean] == [p.frozen_label for p in clean]
    assert min(p.frozen_weight for p in clean) > 0.9
    noisy = feed(model, corrupted(CLEAN[150:250], "impulse_noise"))[40:]
    assert max(p.frozen_weight for p in noisy) < 0.2
    assert error(noisy, TRUTHS[190:250]) < error(noisy, TRUTHS[190:250], "frozen_label") - 15


@pytest.mark.parametrize(("adapted", "weight"), [([0.01, 0.99], 0), ([0.495, 0.505], 1)])
def test_with_no_drift_firm_dissent_is_evidence_and_a_near_tie_is_none(adapted, weight):
    caution, frozen = Caution(Drift(None, 2)), FrozenAnswer(np.array([[0.9, 0.1]]), None)
    answers = [caution.temper(np.array(adapted), frozen, learn=True) for _ in range(50)]
    assert (answers[0][1], answers[-1][1]) == (1, weight)
    assert answers[-1][0].tolist() == pytest.approx([0.9, 0.1] if weight else adapted)


def test_without_the_frozen_model_the_adapted_one_answers_alone_and_learns_the_same():
    both, alone = (adapter(bundle=TINY, batch_size=24, frozen=flag) for flag in (True, False))
    leaning, plain = feed(both, CLEAN[:70]), feed(alone, CLEAN[:70])
    assert {p.frozen_weight for p in plain} == {None}
    assert not np.allclose([p.confidence for p in leaning], [p.confidence for p in plain])
    assert plain[-1].model_version > 0
    assert state(both, "method", "live") == state(alone, "method", "live")
