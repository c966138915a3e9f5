import argparse
import json
import shutil

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

from stream_tta import UsageError
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.bundle import load_bundle
from stream_tta.models.checkpoints import count_classes, load_network, read_checkpoint
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.devices import select_device
from stream_tta.models.norms import read_statistics, use_statistics
from stream_tta.models.specs import find_architecture
from stream_tta.models.structure import find_anatomy, find_blocks
from stream_tta.sample import SAMPLE_BUNDLE

RESNET8 = find_architecture("cifar-resnet8")

WEIGHTS = RESNET8.build(7).state_dict()


def load(path, architecture=RESNET8, trust_pickle=False):
    weights = read_checkpoint(path, architecture, trust_pickle=trust_pickle)
    return load_network(architecture, count_classes(architecture, weights), weights)


@pytest.mark.parametrize(
    "content",
    [
        WEIGHTS,
        {
            "best_prec1": 91.7,
            "state_dict": {f"module.{k}": v for k, v in WEIGHTS.items() if "num_batches" not in k},
        },
        {"net": WEIGHTS, "epoch": 3},
        {"model": {f"_orig_mod.module.{k}": v for k, v in WEIGHTS.items()}},
    ],
)
def test_checkpoints_load_as_they_are_published(tmp_path, content):
    torch.save(content, tmp_path / "w.pt")
    torch.testing.assert_close(load(tmp_path / "w.pt").state_dict(), WEIGHTS, rtol=0, atol=0)


def under(prefix, weights=WEIGHTS):
    return {prefix + name: tensor for name, tensor in weights.items()}


@pytest.mark.parametrize(
    ("content", "stray"),
    [
        ({"state_dict": under("net.")}, None),
        (
            {"a": {"b": {"c": under("backbone.0.")}}, "optimizer": {0: {"step": torch.ones(1)}}},
            None,
        ),
        ({"state_dict": under("model.") | {"criterion.weight": torch.ones(7)}}, "criterion.weight"),
        (under("module.") | {"n_averaged": torch.tensor(3)}, "n_averaged"),
        (WEIGHTS | {"loss.weight": torch.ones(7)}, "loss.weight"),
    ],
)
def test_weights_load_whatever_their_prefix_and_strays_are_named(tmp_path, content, stray, caplog):
    torch.save(content, tmp_path / "w.pt")
    torch.testing.assert_close(load(tmp_path / "w.pt").state_dict(), WEIGHTS, rtol=0, atol=0)
    assert stray in caplog.text if stray else not caplog.text


def test_of_two_sets_the_choice_is_named_and_can_be_made(tmp_path, caplog):
    other, path = {name: tensor + 1 for name, tensor in WEIGHTS.items()}, tmp_path / "w.pt"
    torch.save({"state_dict_ema": under("module.", other), "state_dict": WEIGHTS}, path)
    torch.testing.assert_close(read_checkpoint(path, RESNET8), dict(WEIGHTS))
    assert "'state_dict' is taken. For another, add --weights-key state_dict_ema" in caplog.text
    torch.testing.assert_close(read_checkpoint(path, RESNET8, "state_dict_ema"), other)
    with pytest.raises(UsageError, match=r"Choose from: state_dict_ema\.module, state_dict"):
        read_checkpoint(path, RESNET8, "ema")


def test_safetensors_load(tmp_path):
    save_file(WEIGHTS, tmp_path / "w.safetensors")
    assert torch.equal(load(tmp_path / "w.safetensors").linear.weight, WEIGHTS["linear.weight"])


def test_objects_are_unpickled_only_on_the_users_word(tmp_path):
    torch.save({"state_dict": WEIGHTS, "args": argparse.Namespace(lr=1)}, tmp_path / "w.pt")
    with pytest.raises(UsageError, match=r"Python objects.*--trust-pickle"):
        load(tmp_path / "w.pt")
    assert load(tmp_path / "w.pt", trust_pickle=True).linear.out_features == 7


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04cut short"])
def test_a_file_that_is_no_checkpoint_is_not_worth_trusting(tmp_path, content):
    (tmp_path / "w.pt").write_bytes(content)
    with pytest.raises(UsageError, match="damaged") as caught:
        load(tmp_path / "w.pt")
    assert "trust" not in str(caught.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (find_architecture("cifar-resnet14").build(7).state_dict(), "has no place"),
        (WEIGHTS | {"conv1.weight": torch.zeros(16, 3, 5, 5)}, r"conv1.weight is \[16, 3, 5, 5\]"),
        (WEIGHTS | {"bn1.bias": torch.full([16], torch.nan)}, "NaN"),
        ({k: v for k, v in WEIGHTS.items() if k != "bn1.running_var"}, "running_var is missing"),
        ({"fc.weight": torch.zeros(3, 3)}, "linear.weight is missing"),
        ([1, 2], "no state dict"),
    ],
)
def test_weights_that_do_not_fit_are_named(tmp_path, weights, message):
    torch.save(weights, tmp_path / "w.pt")
    with pytest.raises(UsageError, match=message):
        load(tmp_path / "w.pt")


def test_the_published_resnet20_in_both_formats(cifar10):
    architecture = find_architecture("cifar-resnet20")
    network = load(cifar10 / "resnet20.pt", architecture)
    with pytest.raises(UsageError, match=r"before PyTorch 1\.6.*--trust-pickle"):
        load(cifar10 / "resnet20-12fca82f.th", architecture)
    old = load(cifar10 / "resnet20-12fca82f.th", architecture, trust_pickle=True)
    torch.testing.assert_close(old.state_dict(), network.state_dict(), rtol=0, atol=0)
    model, data = Classifier(network, architecture.preprocessing), np.load(cifar10 / "test.npz")
    answers = model(to_images(data["images"][:2000], model.device)).argmax(1).numpy()
    assert 100 * (answers != data["labels"][:2000]).mean() == pytest.approx(7.9, abs=0.1)


@pytest.mark.parametrize(
    ("spec", "message"), [("cifar-resnet21", r"6n\+2"), ("cifar_resnet20", "mean 'cifar-resnet20'")]
)
def test_unknown_models_are_named(spec, message):
    with pytest.raises(UsageError, match=message):
        find_architecture(spec)


@pytest.mark.parametrize(
    ("build", "count", "first", "features"),
    [
        (lambda: find_architecture("cifar-resnet20").build(10), 9, "layer1.0", 64),
        (torchvision.models.resnet50, 16, "layer1.0", 2048),
        (torchvision.models.convnext_tiny, 18, "features.1.0", 768),
        (
            lambda: torchvision.models.VisionTransformer(32, 8, 3, 2, 16, 32),
            3,
            "encoder.layers.encoder_layer_0",
            16,
        ),
    ],
)
def test_blocks_and_features_are_found_from_structure(build, count, first, features):
    model = Classifier(build(), RESNET8.preprocessing)
    blocks = find_blocks(model)
    assert (len(blocks), blocks[0]) == (count, first)
    found, logits = find_anatomy(model).features_and_logits(model, x := torch.rand(2, 3, 32, 32))
    assert found.shape == (2, features)
    assert torch.equal(logits, model(x))


def test_a_class_name_makes_no_block_and_a_plain_network_has_its_layers():
    class BasicBlock(nn.Sequential):
        pass

    network = nn.Sequential(BasicBlock(nn.Conv2d(3, 4, 32)), nn.Flatten(), nn.Linear(4, 2))
    assert find_blocks(Classifier(network, RESNET8.preprocessing)) == ("0.0",)


def test_a_blocks_parameters_are_not_matched_by_prefix():
    model = Classifier(find_architecture("cifar-resnet68").build(10), RESNET8.preprocessing)
    assert len(model.block_parameters(("layer3.1",))) == 6  # and not layer3.10's


def test_statistics_can_be_read_from_one_network_and_set_in_another(bundle):
    images = torch.rand(64, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    first, second = adaptable_copy(bundle.model), adaptable_copy(bundle.model)
    by_batch = first(images)
    use_statistics(second.eval(), read_statistics(first))
    torch.testing.assert_close(second(images[:1]), by_batch[:1], atol=0.02, rtol=0)
    assert not torch.allclose(bundle.model(images[:1]), by_batch[:1], atol=0.5)


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "manifest.json").unlink(), "No bundle"),
        (lambda f: (f / "manifest.json").write_text("{"), "Invalid JSON"),
        (lambda f: (f / "prepared.safetensors").unlink(), r"prepared\.safetensors"),
        (lambda f: (f / "source.safetensors").write_bytes(b"x"), "damaged"),
        (lambda f: edit_manifest(f, version=4), "Upgrade"),
        (lambda f: edit_manifest(f, blocks=[{"name": "no", "selected": True}]), "only blocks"),
    ],
)
def test_a_damaged_bundle_is_named(tmp_path, damage, message):
    damage(shutil.copytree(SAMPLE_BUNDLE, tmp_path / "b"))
    with pytest.raises(UsageError, match=message):
        load_bundle(str(tmp_path / "b"), torch.device("cpu"))


def test_devices():
    assert select_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(UsageError, match="no cuda:99"):
        select_device("cuda:99")
    with pytest.raises(UsageError, match="Unknown device"):
        select_device("gpu")
