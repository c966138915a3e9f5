"""ONNX Runtime gives the answers of the sensor that was exported."""

import json

import numpy as np
import onnxruntime
import pytest

import own_networks
from adapting import CLEAN, TRUTHS, adapter, corrupted, feed
from harness import TINY
from stream_tta import Adapter, RunSettings, UsageError, run
from stream_tta.commands.snapshots import ExportSettings, export

FOGGY = corrupted(CLEAN[:150], "fog")


def opened(path):
    session = onnxruntime.InferenceSession(path)
    return session, session.get_modelmeta().custom_metadata_map


def assert_answers_alike(path, model, frames):
    model.freeze()
    answers = feed(model, frames) + model.flush()
    session, about = opened(path)
    own = [p.condition == json.loads(about["condition"]) for p in answers]
    for count in (1, len(frames)):
        images = frames[own][:count].transpose(0, 3, 1, 2).astype(np.float32) / 255
        (logits,) = session.run(None, {"images": images})
        wanted = np.array([p.scores for p in answers])[own][:count]
        np.testing.assert_allclose(np.exp(logits), wanted, atol=1e-3)
    assert sum(own) > len(frames) / 2
    return about


def test_a_live_resnet_in_dim_fog_says_what_it_suits(tmp_path, caplog):
    model, frames = adapter(method="dplot"), FOGGY // 4
    feed(model, frames[:120])
    model.save(tmp_path)
    export(ExportSettings(run=tmp_path, format="onnx"))
    about = assert_answers_alike(tmp_path / "export/cam.onnx", model, frames[120:])
    assert json.loads(about["classes"]) == model.classes
    assert json.loads(about["preprocessing"])["size"] == 32
    assert "far from clean" in about["suits"]
    assert about["suits"] in caplog.text
    assert json.loads((tmp_path / "export/cam.export.json").read_text())["drift"] > 0.1
    with pytest.raises(UsageError, match="condition '9'"):
        export(ExportSettings(run=tmp_path, format="onnx", condition=9))


@pytest.mark.usefixtures("brief_starts")
def test_a_transformer_that_leans_on_the_frozen_model(tmp_path):
    source = list(zip(CLEAN[300:400], TRUTHS[300:400], strict=True)) * 5
    model = Adapter.from_model(own_networks.transformer(5), 32, source=source, method="bn")
    assert 0 < feed(model, CLEAN[:24] // 2 + 60)[-1].frozen_weight < 1
    model.export(path := tmp_path / "one.onnx")
    assert_answers_alike(path, model, CLEAN[24:34] // 2 + 60)


def test_a_run_in_batch_mode_whose_bundle_has_moved(tmp_path):
    (link := tmp_path / "bundle").symlink_to(TINY)
    given = {"mode": "batch", "batch_size": 4}
    run(RunSettings(**given, bundle=str(link), data="sample", per_segment=4, out=tmp_path))
    link.unlink()
    for bundle, phrase in ((None, "--bundle must name"), ("sample", "another bundle")):
        with pytest.raises(UsageError, match=phrase):
            export(ExportSettings(run=tmp_path, format="onnx", bundle=bundle))
    export(ExportSettings(run=tmp_path, format="onnx", bundle=TINY))
    (model := adapter("sensor-0", **given, bundle=TINY)).restore(tmp_path)
    assert_answers_alike(tmp_path / "export/sensor-0.onnx", model, FOGGY[:10, ::4, ::4])
