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
    assert (bundle.manifest.classes, bundle.manifest.version) == (["cat", "dog", "owl"], 3)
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
        ({"architecture": "resnet18"}, "has no model.safetensors"),
        ({"architecture": "resnet18", "model_type": "timm_wrapper"}, "has no model.safetensors"),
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


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def prepared(spec, folder, **settings):
    prepare(PrepareSettings(model=spec, out=folder / "bundle", **settings))
    return load_bundle(str(folder / "bundle"), torch.device("cpu"))


def test_an_adapter_beside_its_model_is_merged(tmp_path):
    import peft

    torch.manual_seed(0)
    spec = saved(tmp_path, *(parts := resnet()))
    layers = {"target_modules": ["embedder.convolution"], "modules_to_save": ["classifier"]}
    tuned = peft.get_peft_model(parts[0], peft.LoraConfig(r=2, init_lora_weights=False, **layers))
    parts[0].classifier.modules_to_save.default[1].bias.data += torch.tensor([0, 0, 9])
    tuned.save_pretrained(tmp_path)
    model, images = prepared(spec, tmp_path).model, torch.rand(2, 3, 28, 28)
    mean, std = (torch.tensor(n)[:, None, None] for n in (parts[1].image_mean, parts[1].image_std))
    expected = tuned.eval()((images - mean) / std).logits.detach()
    torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=0)


def test_weights_with_no_place_in_the_model_are_refused(tmp_path):
    model, processor = resnet()
    model.temperature = torch.nn.Parameter(torch.ones(1))
    with pytest.raises(UsageError, match=r"no place in .* such as temperature"):
        prepared(saved(tmp_path, model, processor), tmp_path)


def test_numbers_may_name_classes_and_independent_labels_are_refused(tmp_path):
    spec = saved(tmp_path, *resnet())
    edit_config(tmp_path, id2label={"0": 10, "1": 20, "2": 30})
    assert prepared(spec, tmp_path).manifest.classes == ["10", "20", "30"]
    edit_config(tmp_path, problem_type="multi_label_classification")
    with pytest.raises(UsageError, match="multi-label"):
        prepared(spec, tmp_path)


def test_a_bundle_that_fails_under_another_transformers_names_both_versions(tmp_path):
    manifest = prepared(saved(tmp_path, *resnet()), tmp_path).manifest
    other = manifest.config | {"transformers_version": "5.0.1", "depths": [2, 1]}
    text = manifest.model_copy(update={"config": other}).model_dump_json()
    (tmp_path / "bundle/manifest.json").write_text(text)
    with pytest.raises(UsageError, match=rf"transformers 5\.0\.1, .* {hf.__version__}"):
        load_bundle(str(tmp_path / "bundle"), torch.device("cpu"))


@pytest.mark.parametrize("form", ["hf", "timm", "weights"])
def test_a_folder_that_timm_saved_brings_its_size_mean_and_names(form, tmp_path):
    import timm
    from timm.models._hub import save_for_hf

    own = {"input_size": (3, 64, 64), "mean": (0.2,) * 3, "std": (0.1,) * 3}
    arguments = {"num_classes": 3, "global_pool": "max"}
    network = timm.create_model("test_efficientnet", pretrained_cfg_overlay=own, **arguments).eval()
    names = {"label_names": ["person", "van", "rain"]}
    save_for_hf(
        network, folder := tmp_path / "model", {**names}, arguments, safe_serialization=True
    )
    weights = {"weights": folder / "model.safetensors"} if form == "weights" else {}
    prepared("timm:test_efficientnet" if weights else f"{form}:{folder}", tmp_path, **weights)
    shutil.rmtree(folder)
    bundle, images = load_bundle(str(tmp_path / "bundle"), "cpu"), torch.rand(2, 3, 64, 64)
    assert (bundle.manifest.classes, bundle.manifest.preprocessing.size) == (*names.values(), 64)
    torch.testing.assert_close(bundle.model(images), network((images - 0.2) / 0.1).detach())
