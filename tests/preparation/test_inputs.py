"""A model gets its images as it was trained on them, or the user is told."""

import json

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import save_file
from timm.data import create_transform
from timm.models._hub import save_for_hf
from torch import nn

from adapting import CLEAN, TRUTHS, adapter, feed
from stream_tta import Adapter, PrepareSettings, UsageError, prepare
from stream_tta.commands.prepare import main
from stream_tta.models import specs, timm_models
from stream_tta.models.bundle import load_bundle
from stream_tta.models.manifest import Preprocessing, read_manifest
from stream_tta.preparation.clean_accuracy import refuse_swapped_classes
from stream_tta.sample import SAMPLE_BUNDLE

pytestmark = pytest.mark.usefixtures("brief_starts")


@pytest.mark.parametrize("saved", ["weights", "folder", "folder with its size"])
def test_a_vit_that_was_tuned_at_another_size_answers_as_it_did(saved, tmp_path):
    network = timm.create_model("test_vit", num_classes=3, img_size=48).eval()
    given = {"model": f"timm:{tmp_path}", "out": tmp_path / "bundle"}
    if saved == "weights":
        save_file(network.state_dict(), weights := tmp_path / "a.safetensors")
        given |= {"model": "timm:test_vit", "weights": weights}
    else:
        save_for_hf(network, tmp_path, safe_serialization=True)
        config = json.loads((tmp_path / "config.json").read_text())
        config["model_args"] = {"img_size": 48} if "size" in saved else {}
        config["pretrained_cfg"]["input_size"] = [3, 160, 160]
        (tmp_path / "config.json").write_text(json.dumps(config))
    if "size" not in saved:
        with pytest.raises(UsageError, match=r"pos_embed.*--input-size"):
            prepare(PrepareSettings(**given))
        given |= {"input_size": 48}
    model = load_bundle(str(prepare(PrepareSettings(**given))), torch.device("cpu")).model
    images = torch.rand(2, 3, *model.shape)
    torch.testing.assert_close(model(images), network(model.normalise(images)))


@pytest.mark.parametrize("shape", [(90, 160), (160, 90)])
@pytest.mark.parametrize(
    ("mode", "crop"), [("border", 1), ("border", 0.8), ("center", 1.25), ("squash", 1.25)]
)
def test_borders_are_timms(mode, crop, shape):
    config = {"input_size": (3, 40, 40), "crop_pct": crop, "crop_mode": mode}
    config |= {"mean": (0.2, 0.4, 0.6), "std": (1, 1, 1), "interpolation": "bilinear"}
    down, across = np.indices(shape)
    pixels = np.uint8(np.dstack([down, across, 0 * down + 255]))
    theirs = create_transform(**config, normalize=False)(Image.fromarray(pixels))
    ours = timm_models._preprocessing("timm:a", config).fit(pixels)
    assert abs(ours - theirs.permute(1, 2, 0).int().numpy()).mean() < 2


@given(st.lists(st.integers(1, 60), min_size=4, max_size=4), st.floats(0.3, 2), st.integers(0, 5))
def test_any_frame_fits_in_any_way(sides, crop, way):
    ways = {"squash": way % 3 == 1, "pad": way % 3 == 2, "whole_pixels": way > 2}
    inputs = Preprocessing(size=sides[:2], crop=crop, **ways)
    assert inputs.fit(np.ones((*sides[2:], 3), np.uint8)).shape == (*inputs.shape, 3)


@pytest.mark.parametrize("fit", ["crop", "squash", "pad"])
def test_the_edges_of_a_wide_view_are_kept_or_their_loss_is_told(fit, tmp_path, caplog, capsys):
    caplog.set_level("INFO", "stream_tta")
    main(PrepareSettings(model="sample", input_size=33, fit=fit, out=tmp_path))
    said = caplog.text + capsys.readouterr().out
    assert f"33x33 pixels in RGB, {fit}" in said
    assert "mean 0.485, 0.456, 0.406" in said
    assert "Similarity" not in said
    (wide := np.zeros((90, 160, 3), np.uint8))[:, :20] = 255
    assert (read_manifest(tmp_path).preprocessing.fit(wide).max() == 255) == (fit != "crop")
    feed(adapter(bundle=str(tmp_path), method="source"), [wide, wide])
    assert caplog.text.count("only the middle 56%") == (fit == "crop")


@pytest.mark.parametrize(("given", "size"), [({}, 32), ({"input_size": 64}, 64)])
def test_own_weights_are_tried_at_the_source_images_size(given, size, tmp_path, monkeypatch):
    monkeypatch.setattr(specs, "CIFAR_INPUTS", specs.CIFAR_INPUTS.model_copy(update={"size": 64}))
    np.savez(source := tmp_path / "source.npz", images=CLEAN[:30], labels=TRUTHS[:30])
    given |= {"model": "cifar-resnet8", "weights": SAMPLE_BUNDLE / "source.safetensors"}
    bundle = prepare(PrepareSettings(**given, source=str(source), quick=True, out=tmp_path / "b"))
    manifest = read_manifest(bundle)
    assert manifest.preprocessing.size == size
    assert (manifest.preparation["clean_accuracy"] > 80) == (size == 32)


class Masks(nn.Module):
    def __init__(self, stride, classes, wrap):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 16, stride, stride), nn.Conv2d(16, classes, 1))
        self.wrap = wrap

    def forward(self, images):
        return self.wrap(self.body(images))


@pytest.mark.parametrize(
    "network",
    [
        Masks(1, 1, lambda masks: masks),
        Masks(4, 3, lambda masks: masks),
        Masks(1, 21, lambda masks: masks),
        Masks(4, 21, lambda masks: {"out": masks}),
        Masks(4, 21, lambda masks: {"logits": masks}),
    ],
)
def test_a_segmenter_is_refused(network):
    with pytest.raises(UsageError, match="segmenter"):
        Adapter.from_model(network, 32, source=list(zip(CLEAN[:20], TRUTHS, strict=False)))


def test_folders_in_another_order_than_the_models_are_refused_with_the_right_one(tmp_path):
    names = [f"class {letter}" for letter in "cabdefghji"]
    for number, (pixels, truth) in enumerate(zip(CLEAN[:120], TRUTHS, strict=False)):
        (folder := tmp_path / "train" / names[truth]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    network = load_bundle("sample", torch.device("cpu")).model.network
    torch.save(network.state_dict(), weights := tmp_path / "mine.pt")
    given = {"model": "sample", "weights": weights, "source": str(tmp_path / "train")}
    with pytest.raises(UsageError, match=f"--classes '{','.join(names)}'"):
        prepare(PrepareSettings(**given, quick=True, out=tmp_path / "bundle"))
    assert not (tmp_path / "bundle/manifest.json").exists()


@pytest.mark.parametrize(
    ("classes", "answer"),
    [(2, lambda label: 0 * label + 1), (100, lambda label: label.where(label > 1, 1 - label))],
    ids=["one answer for all", "two alike among many"],
)
def test_other_mistakes_are_not_blamed_on_the_order_of_classes(classes, answer):
    labels, names = torch.arange(classes).repeat(9), list(map(str, range(classes)))
    refuse_swapped_classes(names, labels, answer(labels))
    with pytest.raises(UsageError, match="another order"):
        refuse_swapped_classes(names, labels, labels.flip(0))
