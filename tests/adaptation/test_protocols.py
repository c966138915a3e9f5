"""The sliding window, and resuming under every protocol."""

import numpy as np
import pytest
import torch

from checking import assert_near
from harness import TINY
from stream_tta import Adapter, ModelSettings, UsageError
from stream_tta.data import open_data
from stream_tta.methods import METHODS, augmentation
from stream_tta.models.classifier import to_images

DATA = open_data("sample")

PIXELS = np.stack([DATA.read(index) for index in range(60)])


BETWEEN_STEPS = {
    "bn": lambda m, ring: m.student(ring),
    "tent": lambda m, ring: m.student(ring),
    "roid": lambda m, ring: m.student(ring),
    "dplot": lambda m, ring: m.student(ring),
    "cotta": lambda m, ring: m.teacher(ring),
    "rmt": lambda m, ring: (m.student(ring) + m.teacher(ring)) / 2,
    "adacontrast": lambda m, ring: torch.cat([m.predict(image[None]) for image in ring]),
}


@pytest.fixture(autouse=True)
def few_views(monkeypatch):
    monkeypatch.setattr(augmentation, "VIEWS", 2)


@pytest.mark.parametrize("name", BETWEEN_STEPS)
def test_the_sliding_window_equals_its_transcription(name, bundle):
    ours = Adapter(ModelSettings(bundle=TINY, method=name, window=4, batch_size=8))
    method, ring = METHODS[name](bundle, batch_size=4), []
    for t, pixels in enumerate(PIXELS[:14]):
        if t == 9:
            ours.reset()
            method.reset()
        slot = t % 4
        ring[slot : slot + 1] = [bundle.manifest.preprocessing.fit(pixels)]
        images = to_images(np.stack(ring), torch.device("cpu"))
        method.scale_rates(4 / 8)
        logits = method.step(images) if slot == 3 else BETWEEN_STEPS[name](method, images)
        confidence, label = logits[slot].detach().softmax(0).max(0)
        (answer,) = ours.feed(pixels)
        assert answer.label == label
        assert_near(torch.tensor(answer.confidence), confidence, 1e-5)


@pytest.mark.parametrize(
    "protocol",
    [
        pytest.param(
            {"mode": "batch", "batch_size": 8}, marks=pytest.mark.full
        ),  # as test_gpu.py and conform do
        {"window": 8},
        {"mode": "live", "batch_size": 8},
    ],
    ids=str,
)
@pytest.mark.parametrize("method", ["adacontrast", "cotta", "eata", "sar", "rmt", "rdumb", "roid"])
def test_a_sensor_resumes_exactly(eager, method, protocol, tmp_path):
    settings = ModelSettings(bundle=TINY, method=method, seed=5, **protocol)
    first, second = Adapter(settings), Adapter(settings)

    def feed(adapter, frames):
        return [p for t in frames for p in adapter.feed(PIXELS[t], time=t)]

    cut, end = (19, 28) if protocol.get("mode") == "live" else (11, 24)
    feed(first, range(cut))
    first.save(tmp_path)
    second.restore(tmp_path)
    answers = feed(first, range(cut, end))
    assert answers == feed(second, range(cut, end))
    assert answers[-1].model_version > answers[0].model_version > 0
    assert answers[-1].rollbacks == 0


def test_the_seed_the_window_and_the_options_shape_the_state(tmp_path):
    def adapter(**settings):
        return Adapter(ModelSettings(bundle=TINY, **{"mode": "batch"} | settings))

    for made, wanted, message in [
        ({"method": "roid"}, {"method": "roid", "seed": 1}, r"with --seed 0 \(not 1\)\."),
        ({}, {"window": 8}, r"with no --window\."),
        ({}, {"method": "dplot+entropy=off"}, r"--method dplot \(not dplot\+entropy=off\)"),
    ]:
        adapter(**made).save(tmp_path)
        with pytest.raises(UsageError, match=message):
            adapter(**wanted).restore(tmp_path)
    adapter(seed=1).restore(tmp_path)  # DPLOT draws nothing
    with pytest.raises(UsageError, match="protocol of batch mode"):
        adapter(window=8, mode="live")
