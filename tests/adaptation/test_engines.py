"""ONNX Runtime answers as PyTorch does, or else leaves the answers to it."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import own_networks
from adapting import CLEAN, adapter, corrupted, feed
from harness import TINY
from stream_tta import Adapter, UsageError
from stream_tta.models import onnx_engine
from stream_tta.models.classifier import Classifier
from stream_tta.models.engines import choose_engine

pytestmark = pytest.mark.usefixtures("eager")
FOG = corrupted(CLEAN[:90], "fog")


def played(**settings):
    answers = feed(adapter(bundle=TINY, batch_size=32, **settings), FOG)
    return answers[-1].model_version, np.array([(p.confidence, p.drift or 0) for p in answers])


def never(*_):
    raise NotImplementedError("an operation that it lacks")


@pytest.mark.parametrize("method", ["bn", "tent", "dplot"])
def test_it_follows_the_statistics_and_the_weights(method, monkeypatch):
    updates, wanted = played(method=method, engine="torch")
    calls, run = [], onnx_engine._Binding.__call__
    monkeypatch.setattr(onnx_engine._Binding, "__call__", lambda *a: calls.append(1) or run(*a))
    np.testing.assert_allclose(played(method=method)[1], wanted, atol=1e-3)
    assert (len(calls) >= 2 * len(FOG) - 1, updates > 0) == (True, method != "bn")


def test_unused_and_shared_weights_change_nothing(tmp_path, caplog):
    network, given = own_networks.plain(), {"method": "dplot", "batch_size": 32}
    network.mask_token, network.scale = (nn.Parameter(torch.ones(n)) for n in ((1, 8), 8))
    network.features = nn.Sequential(network.conv1, network.bn1)
    network.tied = network.layer1[0].conv1.weight
    found, wanted = (
        feed(Adapter.from_model(network, engine=engine, cache=tmp_path, **given), FOG)
        for engine in ("onnxruntime", "torch")
    )
    assert "PyTorch answers" not in caplog.text
    assert found[-1].model_version > 0
    np.testing.assert_allclose([p.scores for p in found], [p.scores for p in wanted], atol=1e-3)


def test_a_model_that_cannot_be_exported_is_answered_by_pytorch(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(onnx_engine, "_export", never)
    assert (played(cache=tmp_path)[1] == played(engine="torch")[1]).all()
    assert caplog.text.count("an operation that it lacks") == 1


def test_a_graph_is_kept_and_one_that_answers_otherwise_is_not_used(tmp_path, monkeypatch, caplog):
    wanted = played(method="bn", cache=tmp_path)[1]
    monkeypatch.setattr(onnx_engine, "_export", never)
    assert (played(method="bn", cache=tmp_path)[1] == wanted).all()
    assert "PyTorch answers" not in caplog.text
    normalise = Classifier.normalise
    monkeypatch.setattr(Classifier, "normalise", lambda *given: 2 * normalise(*given))
    played(method="bn", cache=tmp_path)
    assert "PyTorch answers" in caplog.text


def test_other_code_or_constants_get_a_graph_of_their_own(bundle, monkeypatch):
    model, digests = copy.deepcopy(bundle.model), set()
    for change in (
        lambda: None,
        lambda: model.mean.add_(1e-6),
        lambda: setattr(model.network.bn1, "eps", 2e-5),
        lambda: monkeypatch.setattr(nn.Linear, "forward", lambda _, x: x),
    ):
        change()
        digests |= {onnx_engine._digest_of(one, (8, 8)) for one in (model, copy.deepcopy(model))}
    assert len(digests) == 4


def test_the_choice_goes_by_the_device(bundle):
    assert choose_engine("auto", bundle.model) == "onnxruntime"
    with pytest.raises(UsageError, match="does not run on cpu"):
        choose_engine("cuda-graphs", bundle.model)
