"""Networks that end in probabilities, or whose BatchNorm was frozen for fine-tuning."""

from itertools import product

import pytest

from adapting import CLEAN, adapter, corrupted, feed
from stream_tta import PrepareSettings, UsageError, prepare
from stream_tta.preparation import source_model

pytestmark = pytest.mark.usefixtures("brief_starts")


def bundle_of(name, folder):
    return str(prepare(PrepareSettings(model=f"python:own_networks:{name}", out=folder / name)))


@pytest.mark.parametrize(
    ("name", "mode"),
    # Live, the frozen model has a share, and on fog its sigmoid saturates.
    [*product(["softmax", "frozen"], ["batch", "live"]), ("sigmoid", "batch")],
)
def test_it_adapts_and_answers_as_the_plain_one(name, mode, tmp_path):
    frames, given = corrupted(CLEAN[:32], "fog"), {"method": "tent", "batch_size": 16, "mode": mode}
    ours, plain = (
        feed(adapter(bundle=bundle_of(n, tmp_path), **given), frames) for n in (name, "plain")
    )
    assert [p.label for p in ours] == [p.label for p in plain]
    assert [p.confidence for p in ours] == pytest.approx([p.confidence for p in plain], abs=0.02)


def test_an_earlier_bundle_keeps_its_frozen_layers_and_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(source_model, "thaw", lambda _: None)
    with pytest.raises(UsageError, match="no BatchNorm"):
        adapter(bundle=bundle_of("frozen", tmp_path), method="bn")
    assert "7 BatchNorm layers" in caplog.text
