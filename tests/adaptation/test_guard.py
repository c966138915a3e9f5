"""What the guard lets through, and what it rolls back."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from adapting import CLEAN, TRUTHS, adapter, answering, corrupted, error, feed, saved, state
from harness import TINY
from stream_tta.adaptation.guard import finite, health
from stream_tta.adaptation.live.policy import POLICY
from stream_tta.adaptation.live.trainer import Trainer
from stream_tta.methods.dplot import Dplot


def test_a_ruinous_rate_is_rolled_back_and_without_the_guard_it_ruins(eager, policy):
    images, changes = corrupted(CLEAN[:240], "brightness"), {"bundle": TINY, "batch_size": 40}
    model = adapter(**changes, learning_rate_scale=1000)
    untouched = state(model, "method.student.linear", "method.whole_adam", "method.block_adam")
    guarded = feed(model, images)
    assert guarded[-1].rollbacks >= 3
    assert (
        state(model, "method.student.linear", "method.whole_adam", "method.block_adam") == untouched
    )
    assert error(guarded, TRUTHS[:240]) < error(guarded, TRUTHS[:240], "frozen_label")
    policy(least_health=-np.inf)
    unguarded = feed(adapter(**changes, learning_rate_scale=1000), images)
    assert error(unguarded, TRUTHS[:240]) > error(guarded, TRUTHS[:240]) + 10


def test_a_rollback_returns_to_the_last_healthy_weights_with_fresh_optimisers(monkeypatch, eager):
    doubtful = (POLICY.good_health + POLICY.least_health) / 2
    verdicts = iter([1, 1, doubtful, doubtful, 1])
    model, seen = adapter(bundle=TINY, batch_size=24), {}
    update = Trainer.update
    monkeypatch.setattr(Trainer, "update", lambda *a: update(*a)._replace(health=next(verdicts)))
    for image in CLEAN:
        (answer,) = model.feed(image)
        if answer.model_version not in seen:
            seen[answer.model_version] = answering(model)
        if answer.model_version == 4:
            break
    model.rollback()
    assert (answering(model) == seen[2] != seen[4], state(model, "method.whole_adam")) == (True, {})
    model.rollback()
    assert answering(model) == state(model, "method", "checkpoint") == {}


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_weights_that_are_not_finite_never_survive_a_step(mode, monkeypatch, eager):
    step = Dplot.step

    def poisoned(self, images):
        logits = step(self, images)
        self.student.network.linear.bias.data[0] = torch.inf
        return logits

    monkeypatch.setattr(Dplot, "step", poisoned)
    model = adapter(bundle=TINY, mode=mode, batch_size=24)
    answers = feed(model, CLEAN[:72])
    assert (answers[-1].rollbacks > 0, answers[-1].model_version) == (True, 0)
    assert all(np.isfinite(p.confidence) for p in answers)
    assert all(tensor.isfinite().all() for tensor in saved(model).tensors.values())


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_health_is_high_for_agreement_and_nil_for_collapse(classes):
    generator = torch.Generator().manual_seed(0)
    frozen, unrelated = 4 * torch.randn(2, 200, classes, generator=generator)
    assert health(frozen, frozen) >= 1
    assert health(frozen[:1].expand_as(frozen), frozen) == pytest.approx(0, abs=1e-4)
    assert abs(health(unrelated, frozen)) < 0.25


@given(st.sampled_from([np.nan, np.inf, -np.inf, 3e38]), st.integers(0, 99))
def test_finite_finds_any_one_bad_value(value, place):
    state = {"a": torch.ones(100), "none": torch.empty(0), "count": torch.tensor(1)}
    state["b"] = torch.ones(100).index_fill(0, torch.tensor(place), value)
    assert finite(state) == np.isfinite(value)
