"""Models from timm, torchvision and a user's module, from `prepare` to their answers."""

import io
import json

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

from adapting import saved
from stream_tta import Adapter, ModelSettings, PrepareSettings, UsageError, prepare
from stream_tta.adaptation.live.memory import Memory
from stream_tta.data import open_clean_data
from stream_tta.data.labels import Labels
from stream_tta.models.manifest import read_manifest
from stream_tta.models.specs import find_architecture
from stream_tta.sample import SAMPLE_BUNDLE

SAMPLE = {"model": "cifar-resnet8", "weights": SAMPLE_BUNDLE / "source.safetensors"}

MODULE = '''
import torch
from torch import nn

class Plain(nn.Module):
    classes = ["left", "right", "none"]
    preprocessing = {"size": 16, "mean": [0.5] * 3, "std": [0.25] * 3}

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.model = nn.ModuleList([nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Linear(784, 3)])

    def forward(self, x):
        x = self.model[1](self.model[0](x)).relu()
        return self.model[2](x.view(len(x), -1))

def silent():
    return nn.Sequential(nn.Conv2d(3, 4, 32), nn.Flatten(), nn.Linear(4, 10))

def misspelt():
    network = silent()
    network.preprocessing = {"size": 32, "means": [0, 0, 0]}
    return network

class Awkward(nn.Module):
    """It standardises each image, so black is NaN, and its BatchNorm sees one value an image."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*silent()[:2], nn.BatchNorm1d(4), nn.Linear(4, 10))

    def forward(self, x):
        return self.layers(x / x.std((1, 2, 3), keepdim=True))

def number():
    return 1
'''


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(MODULE)
    data = open_clean_data("sample", training=True)
    np.savez(
        "source.npz",
        images=[data.read(index) for index in range(0, 2000, 20)],
        labels=data.labels.values[::20],
    )


def noise(count, side=40):
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)


@pytest.mark.parametrize(
    ("spec", "build"),
    [
        ("timm:test_resnet", lambda: timm.create_model("test_resnet", num_classes=5)),
        ("timm:test_vit", lambda: timm.create_model("test_vit", num_classes=5)),
        ("timm:test_convnext", lambda: timm.create_model("test_convnext", num_classes=5)),
        (
            "torchvision:shufflenet_v2_x0_5",
            lambda: torchvision.models.shufflenet_v2_x0_5(num_classes=5),
        ),
    ],
)
def test_a_zoos_model_answers_as_in_its_own_library_and_adapts_in_both_modes(
    eager, spec, build, here, monkeypatch
):
    torch.manual_seed(0)
    network = build().eval()
    torch.save(network.state_dict(), "w.pt")
    prepare(PrepareSettings(model=spec, weights="w.pt"))
    transform = (
        timm.data.create_transform(**timm.data.resolve_data_config(network.pretrained_cfg))
        if spec.startswith("timm")
        else torchvision.models.ShuffleNet_V2_X0_5_Weights.DEFAULT.transforms()
    )
    photograph = Image.fromarray(noise(1, 6)[0]).resize((400, 300), Image.Resampling.BICUBIC)
    (ours,) = Adapter(ModelSettings(bundle=spec, method="source", mode="live")).feed(photograph)
    confidence, label = network(transform(photograph)[None])[0].softmax(0).max(0)
    assert (ours.label, ours.confidence) == (label, pytest.approx(confidence.item(), abs=2e-3))

    monkeypatch.setattr(Memory, "balanced", True)  # untrained weights give every image one class
    for mode in ("batch", "live"):
        model = Adapter(
            ModelSettings(bundle=spec, mode=mode, batch_size=2, frozen=False, flip=False)
        )
        *_, last = (p for image in noise(4) for p in model.feed(image))
        assert last.model_version + last.rollbacks > 0


def test_published_preprocessing_is_the_bundles():
    inputs = find_architecture("timm:resnet18.a1_in1k").preprocessing
    assert (inputs.size, inputs.crop, inputs.interpolation) == (224, 0.95, "bicubic")
    assert find_architecture("timm:vit_base_patch16_224").preprocessing.mean == (0.5, 0.5, 0.5)
    crops = [
        find_architecture(f"torchvision:resnet50{w}").preprocessing.crop
        for w in ("", ".IMAGENET1K_V1")
    ]
    assert crops == [224 / 232, 224 / 256]


def test_a_users_plain_network_brings_its_classes_and_preprocessing(here):
    import mine

    network = mine.Plain().eval()
    network.model[2].bias.data += torch.tensor([0, 0, 9.0])
    torch.save({"state_dict": network.state_dict()}, "w.pt")
    bundle = prepare(PrepareSettings(model="python:mine:Plain", weights="w.pt", flip=False))
    manifest = read_manifest(bundle)
    assert (manifest.classes, manifest.flip) == (["left", "right", "none"], False)
    model, image = Adapter(ModelSettings(bundle=str(bundle), mode="live")), noise(1, 16)[0]
    expected = network((torch.tensor(image).permute(2, 0, 1)[None].contiguous() / 255 - 0.5) * 4)
    (answer,) = model.feed(image)
    assert (answer.label, answer.confidence) == (2, pytest.approx(expected.softmax(1).max().item()))


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_neither_a_lone_frame_nor_one_with_no_finite_answer_does_harm(mode, here):
    bundle = str(prepare(PrepareSettings(model="python:mine:Awkward", input_size=32)))
    model = Adapter(ModelSettings(bundle=bundle, mode=mode, method="tent", batch_size=32))
    *_, before = [p for image in noise(33) for p in model.feed(image)] + model.flush()
    (black,) = model.feed(np.zeros((32, 32, 3), np.uint8)) + model.flush()
    assert (black.confidence, black.drift) == (pytest.approx(0.1), before.drift)
    assert all(tensor.isfinite().all() for tensor in saved(model).tensors.values())
    assert saved(model).values["model_version"] == (2 if mode == "batch" else 0)


def test_a_network_with_no_batchnorm_has_no_use_for_bn(here):
    bundle = str(prepare(PrepareSettings(model="python:mine:silent", input_size=32)))
    with pytest.raises(UsageError, match="no BatchNorm"):
        Adapter(ModelSettings(bundle=bundle, method="bn"))
    assert Adapter(ModelSettings(bundle=bundle, mode="live")).feed(noise(1)[0])[0].drift is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "timm:resnet18.a1_in1"}, "nearest: timm:resnet18.a1_in1k"),
        ({"model": "timm:hf-hub:someone/model"}, "timm has no model"),
        ({"model": "torchvision:resnet_18"}, "nearest: torchvision:resnet18"),
        ({"model": "torchvision:resnet18.V9"}, "IMAGENET1K_V1"),
        ({"model": "python:mine"}, "MODULE:FACTORY"),
        ({"model": "python:absent:net"}, "No module named"),
        ({"model": "python:mine:number"}, "returns int"),
        ({"model": "python:mine:misspelt"}, "wrong at 'means'"),
        ({"model": "python:mine:silent"}, "Give --input-size"),
        ({"model": "python:mine:silent", "input_size": 64}, "fails on images of 64x64"),
        (SAMPLE | {"classes": "a, b"}, "10 outputs, but 2 class names"),
        (SAMPLE | {"blocks": "layer9"}, "Unknown block 'layer9'"),
        (SAMPLE | {"blocks": 4}, "1 to 3"),
    ],
)
def test_mistakes_are_named(given, message, here):
    with pytest.raises(UsageError, match=message):
        prepare(PrepareSettings(**given))


@pytest.mark.parametrize(
    ("blocks", "selected"),
    [("2", ("layer1.0", "layer2.0")), ("layer3, layer1.0", ("layer1.0", "layer3.0"))],
)
def test_blocks_can_be_chosen(blocks, selected, here):
    settings = PrepareSettings(**SAMPLE, blocks=blocks, source="source.npz", warmup_samples=0)
    assert read_manifest(prepare(settings)).selected_blocks == selected


def test_clean_accuracy_is_reported_and_wrong_preprocessing_is_pointed_out(here, caplog):
    quick = SAMPLE | {"source": "source.npz", "blocks": "1", "warmup_samples": 0}
    assert read_manifest(prepare(PrepareSettings(**quick))).preparation["clean_accuracy"] > 85
    assert not caplog.text
    wrong = prepare(PrepareSettings(**quick, mean="0,0,0", std="1,1,1", overwrite=True))
    assert json.loads((wrong / "manifest.json").read_text())["preparation"]["clean_accuracy"] < 70
    assert "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225" in caplog.text


def test_imagenet_folders_are_labelled_by_id_or_name_whichever_are_present():
    names = list(timm.data.ImageNetInfo().label_descriptions())
    by_id = Labels.from_names("d", ["n01443537", "n15075141"], None)
    for classes in (names, [str(n) for n in range(1000)], None):
        assert by_id.for_classes(classes).tolist() == [1, 999]
    assert by_id.for_classes(["n15075141", "n01443537"]).tolist() == [1, 0]
    assert Labels.from_names("d", ["goldfish", "Tench"], None).for_classes(names).tolist() == [1, 0]


def test_frames_as_cameras_send_them_get_the_answer_of_the_plain_image():
    grey = Image.fromarray(open_clean_data("sample", training=True).read(0)[..., 0]).resize(
        (90, 60)
    )
    turned = Image.Exif()
    turned[0x0112] = 6
    forms = {
        "grey": (grey, "PNG", {}),
        "RGBA": (grey.convert("RGBA"), "PNG", {}),
        "palette": (grey.convert("P"), "PNG", {"transparency": bytes(range(256))}),
        "16-bit": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "PNG", {}),
        "CMYK": (grey.convert("RGB").convert("CMYK"), "JPEG", {"quality": 100}),
        "EXIF": (grey.rotate(90, expand=True), "JPEG", {"quality": 100, "exif": turned}),
    }
    model = Adapter(ModelSettings(bundle="sample", method="source", mode="live"))
    (plain,) = model.feed(np.asarray(grey.convert("RGB")))
    for name, (image, kind, options) in forms.items():
        image.save(file := io.BytesIO(), kind, **options)
        (answer,) = model.feed(file.getvalue())
        near = pytest.approx(plain.confidence, abs=0.02 if kind == "JPEG" else 0)
        assert (answer.label, answer.confidence) == (plain.label, near), name
