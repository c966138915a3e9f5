"""Each baseline's step against its transcription, on a stream that takes all its branches."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import transcribed_baselines as baselines
import transcription as plain
from checking import assert_near, preparation, source_data
from stream_tta.methods import METHODS, adacontrast, cotta
from stream_tta.methods.choice import find_method
from stream_tta.methods.sar import top_layers
from stream_tta.methods.state import prefixed, section
from stream_tta.models.bundle import Bundle
from stream_tta.models.classifier import Classifier
from stream_tta.models.manifest import Block, Preprocessing
from stream_tta.models.specs import find_architecture
from stream_tta.models.structure import find_blocks


@pytest.fixture
def source(bundle64):
    return plain.parameters(bundle64.model.network.state_dict())


@pytest.fixture
def stream(batches):
    """Among the batches are black images, of which the model is unsure, and a short one."""
    first, second, third, fourth = (x.double() for x in batches)
    return [first, second, torch.zeros_like(first[:2]), third[:5], fourth, first]


def weights(method, part="student"):
    return plain.parameters(method.state_dict(), f"{part}.")


def with_classes(bundle, count):
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"classes": ["a"] * count}))


def assert_same_course(ours, theirs, stream):
    for x in stream:
        assert_near(ours.step(x), theirs.step(x))
        assert_near(weights(ours), theirs.w)


def test_eta_and_rdumb(bundle64, source, stream):
    for spec, period in (("eta", None), ("rdumb+period=4", 4)):
        theirs = baselines.Eata(source, plain.norms(source), 0.4, period=period)
        assert_same_course(find_method(spec).build(bundle64), theirs, stream)
        assert theirs.paths == {"unreliable", "redundant", "step", "no step"}


@pytest.mark.parametrize("options", ["", "+trains=blocks+fisher-weight=2000"])
def test_eata_with_its_fisher_weights(bundle64, source, batches, stream, options):
    data, images = source_data(batches, loaded := [])
    prepared = METHODS["eata"].prepare(bundle64, preparation(data))
    blocks = plain.in_blocks(source, bundle64.manifest.selected_blocks)
    names = blocks if options else plain.norms(source)
    fisher = baselines.fisher(source, names, [images[batch] for batch in loaded])
    assert [len(batch) for batch in loaded] == [12, 12, 8]
    assert_near({name: prepared[name] for name in names}, fisher)

    bundle = replace(bundle64, prepared=prefixed("eata", prepared))
    theirs = baselines.Eata(source, names, 0.4, fisher, 2000 if options else 1)
    assert_same_course(find_method("eata" + options).build(bundle), theirs, stream)


def test_the_constants_follow_the_number_of_classes(bundle):
    def constants(classes):
        eata, rdumb, cotta = (
            METHODS[m](with_classes(bundle, classes)) for m in ("eata", "rdumb", "cotta")
        )
        beta = (eata.stiffness[0].sum() / eata.prepared["bn1.weight"].sum()).round()
        return eata.similarity_limit, rdumb.similarity_limit, beta, cotta.gate, cotta.restore

    assert constants(10) == (0.4, 0.4, 1, 0.92, 0.01)
    assert constants(11) == constants(100) == (0.1, 0.4, 1, 0.72, 0.01)
    assert constants(101) == (0.05, 0.05, 2000, 0.1, 0.001)


def test_sar(bundle64, source, stream):
    paths = set()
    for options, constants in (("", (0.05, 0.2)), ("+radius=0.5+collapse=0.6", (0.5, 0.6))):
        theirs = baselines.Sar(source, plain.norms(source), *constants)
        assert_same_course(find_method("sar" + options).build(bundle64), theirs, stream)
        paths |= theirs.paths
    assert paths == {"empty", "dropped", "restored"}


@pytest.mark.parametrize(
    ("spec", "frozen", "rate"),
    [
        ("torchvision:resnet18", ("layer4.",), 2.5e-4),
        ("timm:vit_tiny_patch16_224", ("blocks.9.", "blocks.10.", "blocks.11.", "norm."), 1e-3),
    ],
)
def test_sar_leaves_the_top_norms_frozen(bundle, spec, frozen, rate):
    model = Classifier(find_architecture(spec).build(101), Preprocessing(size=224))
    blocks = [Block(name=name, selected=True) for name in find_blocks(model)]
    manifest = with_classes(bundle, 101).manifest.model_copy(update={"blocks": blocks})
    sar = METHODS["sar"](Bundle(manifest, model, {}))
    for name, layer in sar.student.network.named_modules():
        if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm):
            assert layer.weight.requires_grad != f"{name}.".startswith(frozen), name
    assert sar.optimiser.param_groups[0]["lr"] == rate
    assert top_layers(bundle) == ()


@pytest.mark.parametrize("imagenet", [False, True])
def test_cotta(bundle64, source, stream, drawn, monkeypatch, imagenet):
    bundle, generators = with_classes(bundle64, 101) if imagenet else bundle64, []

    def spy(*arguments, spawn=cotta.on_device):
        generators.append(spawn(*arguments))
        return generators[-1].clone_state()

    monkeypatch.setattr(cotta, "on_device", spy)
    ours = find_method("cotta+gate=0.7").build(bundle)
    theirs = baselines.Cotta(source, 0.7, imagenet)
    for x in (stream[0], 0.3 * stream[1][:2], stream[3]):
        drawn.clear()
        answer = ours.step(x)
        assert all(d.of is x for d in drawn)
        assert len({d.view.sum().item() for d in drawn}) in (0, 32)
        chances = [torch.rand(w.shape, generator=generators[-1]) for w in source.values()]
        assert_near(answer, theirs.step(x, [d.view for d in drawn], chances))
    # A student that equals its teacher has a gradient of rounding errors, which Adam magnifies.
    assert_near(weights(ours), theirs.w, 1e-7)
    assert_near(weights(ours, "teacher"), theirs.teacher)
    assert theirs.paths == {"views", "plain"}


def test_adacontrast(bundle64, source, batches, monkeypatch):
    """The queue and the bank are made small, so that both come round."""
    assert (adacontrast.KEPT, adacontrast.FIRST_SAMPLES) == (16_384, 1024)
    monkeypatch.setattr(adacontrast, "KEPT", 20)
    monkeypatch.setattr(adacontrast, "FIRST_SAMPLES", 16)
    views = []
    for name in ("weak_views", "strong_views"):
        make = getattr(adacontrast, name)
        monkeypatch.setattr(adacontrast, name, lambda *a, f=make: views.append(f(*a)) or views[-1])
    ours = METHODS["adacontrast"](bundle64)
    running = {k: v for k, v in bundle64.model.network.state_dict().items() if "running" in k}
    queue, labels = ours.keys.clone(), ours.key_labels.tolist()
    assert_near(queue.norm(dim=1), torch.ones(20))
    theirs = baselines.AdaContrast(source, running, queue, labels, size=20, first_samples=16)
    for x in (x.double() for x in [*batches, *batches[:2]]):
        views.clear()
        assert_near(ours.step(x), theirs.step(x, *views))
    assert_near(weights(ours), theirs.w)
    assert_near(weights(ours, "teacher"), theirs.teacher)
    assert_near(ours.bank[:, -10:], torch.stack([p for _, p in theirs.bank]))
    assert theirs.paths == {"alone", "neighbours", "ring"}


def test_rmt_with_its_prototypes_and_warm_up(bundle64, source, batches, stream, drawn):
    data, images = source_data(batches, loaded := [])
    prepared = METHODS["rmt"].prepare(bundle64, preparation(data, warmup_samples=40))
    assert [len(batch) for batch in loaded] == [12, 12, 8] + [12] * 3
    features = torch.cat([plain.features(source, images[batch]) for batch in loaded[:3]])
    labels = data.labels[[index for batch in loaded[:3] for index in batch]]
    prototypes = torch.stack([features[labels == label].mean(0) for label in (0, 2, 4)])
    w, teacher = dict(source), dict(source)
    adam = plain.warm_up(w, teacher, [images[batch] for batch in loaded[3:]])

    ours = METHODS["rmt"](replace(bundle64, prepared=prefixed("rmt", prepared)))
    w |= weights(ours, "projector")
    assert w["2.weight"].shape == (128, 128)
    for x in (stream[0], stream[3], stream[4]):
        answer = ours.step(x)
        assert drawn[-1].of is x
        assert_near(2 * answer, baselines.rmt_step(w, teacher, prototypes, adam, x, drawn[-1].view))
    assert_near(weights(ours) | weights(ours, "projector"), w)
    assert_near(weights(ours, "teacher"), teacher)
    ours.reset()
    assert_near(section(ours.state_dict(), "optimiser"), section(prepared, "optimiser"))


@pytest.mark.parametrize("size", [8, 200])
def test_roid(bundle64, source, batches, stream, drawn, size):
    ours = METHODS["roid"](bundle64, batch_size=size)
    theirs = baselines.Roid(source, plain.norms(source), size)
    for x in (stream[0], torch.cat(batches[1:3]).double(), stream[3]):
        answer = ours.step(x)
        expected, kept = theirs.step(x, drawn[-1].view)
        assert torch.equal(drawn[-1].of, kept)
        assert_near(answer, 10 * expected)
    assert_near(weights(ours), theirs.w)
    assert (drawn[0].how.padding, drawn[0].how.noise_and_blur) == ("reflect", False)


def test_roid_learns_nothing_from_samples_that_are_alike(bundle64, source, stream):
    ours = METHODS["roid"](bundle64)
    ours.step(stream[0][:1])
    ours.step(stream[0][:1].repeat(5, 1, 1, 1))
    assert_near(weights(ours), source, 0)
