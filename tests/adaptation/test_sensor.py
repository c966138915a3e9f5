"""What a sensor does in either mode."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from adapting import CLEAN, TRUTHS, adapter, answering, corrupted, error, feed, state
from harness import TINY
from stream_tta.adaptation.schedule import phase_of
from stream_tta.methods.dplot import Dplot
from stream_tta.models.norms import norm_layers


def test_drift_shows_a_dirty_lens_that_adaptation_has_repaired_and_not_a_class():
    images = corrupted(CLEAN[:120], "brightness")
    adapted, unadapted = feed(adapter(method="bn"), images), feed(adapter(method="source"), images)
    assert error(adapted, TRUTHS[:120]) < error(unadapted, TRUTHS[:120]) - 30
    assert [p.drift for p in adapted] == [p.drift for p in unadapted]
    one_class = feed(adapter(method="source"), CLEAN[TRUTHS == 5][:100])
    assert adapted[0].drift is None
    assert one_class[-1].drift < 0.02 < 0.1 < adapted[-1].drift


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_updates_are_rationed_by_the_records_time(eager, mode):
    answers = feed(
        adapter(bundle=TINY, mode=mode, method="tent", batch_size=12, update_interval=6),
        CLEAN[:240],
    )
    changes = np.flatnonzero(np.diff([p.model_version for p in answers]))
    assert len(changes) >= 2
    assert set(np.diff(changes)) == {60}


def test_numbered_sensors_update_evenly_apart(eager):
    phases = np.sort([phase_of(f"cam-{n}") for n in range(8)])
    assert np.diff([*phases, phases[0] + 1]).min() > 0.08
    firsts = [
        [
            p.model_version
            for p in feed(adapter(name, bundle=TINY, method="tent", batch_size=40), CLEAN[:90])
        ]
        for name in ("cam-0", "cam-1")
    ]
    assert firsts[0].index(1) != firsts[1].index(1)


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_freeze_resume_rollback_and_reset(eager, policy, mode):
    # In one condition, since which of several a frame is taken for depends on those before it.
    policy(onset_evidence=np.inf, split_distance=np.inf)
    weights = ("method.student.linear", "method.whole_adam")
    model = adapter(bundle=TINY, mode=mode, batch_size=24)
    fresh = state(model, "method", "memory")
    history = {}
    for image in CLEAN[:96]:
        for answer in model.feed(image)[-1:]:
            if mode == "live" and answer.model_version not in history:
                history[answer.model_version] = answering(model)
    model.freeze()
    held = state(model, *weights)
    frozen = feed(model, [*CLEAN[100:124]] * 2)
    assert [p.confidence for p in frozen[:24]] == [p.confidence for p in frozen[24:]]
    assert ({p.state for p in frozen}, state(model, *weights)) == ({"frozen"}, held)

    model.rollback()
    if mode == "live":
        version = answer.model_version
        assert answering(model) == history[version - 1] != history[version]
    else:
        assert state(model, "method", "memory") == fresh
    model.resume()
    before = state(model, *weights)
    feed(model, CLEAN[200:248])
    assert state(model, *weights) != before
    model.reset()
    assert state(model, "method", "memory") == fresh


def test_without_flip_no_network_sees_a_mirror_image(eager, bundle):
    method = Dplot(replace(bundle, manifest=bundle.manifest.model_copy(update={"flip": False})))
    images, seen = torch.rand(4, 3, 32, 32), []
    for network in (method.student, method.teacher):
        network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    assert method.step(images).shape == method.predict(images).shape == (4, 10)
    assert [torch.equal(x, images) for x in seen] == [True] * 4
    assert feed(adapter(flip=False), CLEAN[:3]) != feed(adapter(), CLEAN[:3])


@pytest.mark.parametrize("protocol", [{"batch_size": 32}, {"window": 8}], ids=str)
@pytest.mark.parametrize("method", ["bn", "dplot"])
def test_a_pause_holds_the_statistics_in_batch_mode_too(method, protocol):
    model = adapter(method=method, mode="batch", **protocol)
    model.freeze()
    before = state(model, "method")
    assert error(feed(model, CLEAN[TRUTHS == 1][:32]), [1] * 32) < 15
    assert state(model, "method") == before


@pytest.mark.parametrize("method", ["rdumb+period=1", "sar"])
def test_the_shared_model_never_has_a_hook_for_another_thread_to_copy(method, monkeypatch):
    def register(layer, *arguments):
        hooked.append(layer)
        return real(layer, *arguments)

    hooked, real = [], torch.nn.Module.register_forward_pre_hook
    model = adapter(method=method, batch_size=4)
    monkeypatch.setattr(torch.nn.Module, "register_forward_pre_hook", register)
    model.reset()
    feed(model, CLEAN[:30])
    shared = model._factory.bundle.model
    norm_layers(shared)
    assert hooked
    assert not set(hooked) & set(shared.modules())
