"""hf:FOLDER, with small networks that transformers itself has saved."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

from adapting import CLEAN, TRUTHS, adapter, feed
from pictures import pictures
from stream_tta import PrepareSettings, UsageError, prepare
from stream_tta.models.bundle import load_bundle
from stream_tta.models.classifier import to_images
from stream_tta.models.hugging_face import measure_processor
from stream_tta.models.manifest import read_manifest

pytestmark = pytest.mark.usefixtures("brief_starts")

NAMES = {"id2label": {0: "cat", 1: "dog", 2: "owl"}}
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}
PHOTO = pictures(1, 333)[0][:250]


def vit():
    config = hf.ViTConfig(**SMALL, **NAMES, image_size=32, initializer_range=0.2)
    return hf.ViTForImageClassification(config), hf.ViTImageProcessor(size=SQUARE)


def resnet():
    config = hf.ResNetConfig(**NAMES, embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    return hf.ResNetForImageClassification(config), hf.ConvNextImageProcessor(size=28)


def deit_with_teacher():
    config = hf.DeiTConfig(**SMALL, **NAMES, image_size=32, initializer_range=0.2)
    return hf.DeiTForImageClassificationWithTeacher(config), vit()[1]


def wide_vit():
    config = hf.ViTConfig(**SMALL, **NAMES, image_size=[32, 64], initializer_range=0.2)
    processor = hf.ViTImageProcessor(size={"height": 32, "width": 64})
    return hf.ViTForImageClassification(config), processor


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return f"hf:{folder}"


@pytest.mark.parametrize("make", [vit, resnet, deit_with_teacher, wide_vit])
def test_the_bundle_gives_transformers_own_logits_and_needs_the_folder_no_more(make, tmp_path):
    torch.manual_seed(0)
    model, processor = make()
    spec = saved(tmp_path / "model", model.bfloat16(), processor)
    prepare(PrepareSettings(model=spec, out=tmp_path / "bundle"))
    shutil.rmtree(tmp_path / "model")
    bundle = load_bundle(str(tmp_path / "bundle"), torch.device("cpu"))
    assert (bundle.manifest.classes, bundle.manifest.version) == (["cat", "dog", "owl"], 2)
    ours = bundle.model(to_images(bundle.manifest.preprocessing.fit(PHOTO)[None], "cpu"))
    theirs = model.float().eval()(**processor(Image.fromarray(PHOTO), return_tensors="pt")).logits
    torch.testing.assert_close(ours, theirs.detach(), atol=0.02 * theirs.std().item(), rtol=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: hf.ConvNextImageProcessor(size={"shortest_edge": 224}),
        lambda: hf.ConvNextImageProcessor(size={"shortest_edge": 384}),
        lambda: hf.DeiTImageProcessor(),
        lambda: hf.CLIPImageProcessor(),
        lambda: hf.MobileViTImageProcessor(size={"shortest_edge": 288}),
        lambda: hf.ViTImageProcessor(size={"height": 64, "width": 96}, do_rescale=False),
    ],
)
@pytest.mark.parametrize("photo", [PHOTO, PHOTO.transpose(1, 0, 2)], ids=["wide", "tall"])
def test_a_processor_is_followed_to_the_pixel(make, photo):
    inputs = measure_processor(processor := make())
    theirs = processor(Image.fromarray(photo), return_tensors="pt")["pixel_values"][0]
    theirs = theirs.permute(1, 2, 0).numpy()[..., :: -1 if inputs.colours == "bgr" else 1]
    gap = np.abs(255 * (theirs * inputs.std + inputs.mean) - inputs.fit(photo))
    assert gap.max() < 2.5
    assert gap.mean() < 0.3


def test_a_backbone_gets_a_head_at_any_size_and_adapts(tmp_path):
    backbone = hf.Dinov2Model(hf.Dinov2Config(**SMALL, image_size=64, initializer_range=0.2))
    given = {"model": saved(tmp_path, backbone, hf.BitImageProcessor()), "out": tmp_path / "b"}
    with pytest.raises(UsageError, match=r"a backbone.*--source labelled images"):
        prepare(PrepareSettings(**given))
    np.savez(source := tmp_path / "source.npz", images=CLEAN[:300], labels=TRUTHS[:300])
    prepare(PrepareSettings(**given, source=str(source), input_size=32, quick=True))
    manifest = read_manifest(given["out"])
    assert (manifest.learning.trains, manifest.config["image_size"]) == ("norms", 32)
    answers = feed(adapter(bundle=str(given["out"])), CLEAN[300:360])
    assert np.mean([p.label for p in answers] == TRUTHS[300:360]) > 0.3
    assert answers[-1].drift < 0.05


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ({"model_type": "detr", "architectures": ["DetrForObjectDetection"]}, "--region"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "never run"),
        ({"architecture": "resnet18"}, "Give timm:resnet18"),
        ({"architecture": "resnet18", "model_type": "timm_wrapper"}, "Give timm:resnet18"),
        ({"model_type": "vit"}, "Cannot load"),
    ],
)
def test_what_cannot_be_adapted_is_named_and_its_code_is_not_run(config, phrase, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UsageError, match=phrase):
        prepare(PrepareSettings(model=f"hf:{tmp_path}", input_size=32, out=tmp_path / "bundle"))
    assert not (tmp_path / "ran").exists()


def test_a_kernel_that_a_config_names_is_left_out(tmp_path):
    spec, path = saved(tmp_path, *vit()), tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"_attn_implementation": "a/b"}))
    folder = prepare(PrepareSettings(model=spec, out=tmp_path / "bundle"))
    assert "a/b" not in (folder / "manifest.json").read_text()


def test_without_transformers_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UsageError, match=r"stream-tta\[hf\]"):
        prepare(PrepareSettings(model="hf:any/name"))
