"""Networks without BatchNorm follow a sensor by their blocks' inputs."""

import numpy as np
import pytest
import timm
import torch
from torch import nn

import own_networks
from adapting import CLEAN, TRUTHS, corrupted, error, feed
from stream_tta import Adapter
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.alignment import Alignment, Layout, alignments, mean_and_variance
from stream_tta.models.alignment_places import add_alignments
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.mixing import Mixing
from stream_tta.models.norms import Probe, by_layer
from stream_tta.models.specs import CIFAR_INPUTS
from stream_tta.models.twin import Twin
from stream_tta.preparation import fault_trial

pytestmark = pytest.mark.usefixtures("brief_starts")


class TokensFirst(nn.Module):
    """As in OpenAI's CLIP."""

    def __init__(self):
        super().__init__()
        self.patches, self.token = nn.Conv2d(3, 8, 8, 8), nn.Parameter(torch.ones(1, 1, 8))
        self.blocks = nn.Sequential(*(nn.TransformerEncoderLayer(8, 2, 8) for _ in range(2)))
        self.head = nn.Linear(8, 10)

    def forward(self, images):
        tokens = self.patches(images).flatten(2).permute(2, 0, 1)
        return self.head(self.blocks(torch.cat([self.token.expand(1, len(images), 8), tokens]))[0])


def plain_group_norm():
    stages = [[nn.Conv2d(c, 8, 3, 2), nn.GroupNorm(2, 8), nn.ReLU()] for c in (3, 8)]
    return nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Linear(392, 10))


NETWORKS = {
    own_networks.transformer: [Layout(2, 1, 1, 1), Layout(2, 1, 1), Layout(2, 1, 1)],
    TokensFirst: [Layout(2, 0, 1, 1), Layout(2, 0, 1)],
    lambda: timm.models.ConvNeXt(depths=(1,) * 4, dims=(8,) * 4): [Layout(1)] * 4,
    lambda: timm.models.SwinTransformer(
        32, embed_dim=8, depths=(2,), num_heads=(2,), window_size=4
    ): [Layout(3)] * 2,
    plain_group_norm: [Layout(1)] * 2,
}


@pytest.mark.parametrize("make", NETWORKS, ids=["ViT", "CLIP", "ConvNeXt", "Swin", "GroupNorm"])
def test_they_find_their_places_and_change_nothing_until_the_frames_do(make):
    model, images = Classifier(make(), CIFAR_INPUTS), to_images(CLEAN[:40], "cpu")
    before = model(images)
    add_alignments(model)
    layers = alignments(model.network)
    assert [Layout(*layer.layout.tolist()) for layer in layers.values()] == NETWORKS[make]
    for name, moments in Probe(model, layers)(images)[1].items():
        layers[name].expect(moments)
    torch.testing.assert_close(model(images), before, atol=1e-6, rtol=0)
    torch.testing.assert_close(adaptable_copy(model)(images), before, atol=1e-3, rtol=0)
    assert not torch.allclose(adaptable_copy(model)(images / 4), model(images / 4), atol=1e-4)


def test_deep_tokens_stand_apart_only_where_there_is_room_and_enough_to_measure():
    def apart(model):
        return [Layout(*one.layout.tolist()).apart for one in alignments(model.network).values()]

    for widest, wanted in ((17 * 16, [0, 0, 0, 17, 17]), (17 * 16 - 1, [0] * 5)):
        add_alignments(model := Classifier(own_networks.transformer(5), CIFAR_INPUTS), widest)
        assert apart(model) == wanted
    for images, wanted in ((500, [0, 0, 0, 17]), (499, [0] * 4)):
        source = [CLEAN[n % len(CLEAN)] for n in range(images)]
        camera = Adapter.from_model(own_networks.transformer(4), 32, source=source, method="bn")
        assert apart(camera._factory.bundle.model) == wanted


@pytest.mark.parametrize("axis", [0, 1], ids=["tokens first", "frames first"])
def test_single_tokens_are_followed_as_far_as_there_are_frames_to_show_them(axis):
    generator = torch.Generator().manual_seed(0)
    clean = torch.randn(3000, 5, 4, generator=generator).movedim(1, axis)
    shift = torch.randn(1, 5, 4, generator=generator)
    layer = Alignment(Layout(2, axis, 1, apart=5), 20)
    layer.expect(layer.moments(clean))
    mean, _ = layer.steadied(layer.source_mean + shift.flatten(), layer.source_var, 0)
    common = torch.cat([torch.zeros(4), shift[0, 1:].mean(0).repeat(4)])
    torch.testing.assert_close(mean - layer.source_mean, common, atol=0.1, rtol=0)
    moved = clean + shift.movedim(1, axis)
    torch.testing.assert_close(layer.train()(moved), clean, atol=0.1, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_a_scale_and_a_shift_of_each_group_of_tokens_are_undone(seed):
    generator = torch.Generator().manual_seed(seed)
    clean = torch.randn(20_000, 5, 4, generator=generator)
    scale, shift = torch.rand(2, 2, 4, generator=generator)[:, [0, 1, 1, 1, 1]] + 0.5
    layer = Alignment(Layout(2, 1, 1), 8)
    layer.expect(layer.moments(clean))
    torch.testing.assert_close(layer.train()(scale * clean + shift), clean, atol=0.03, rtol=0)


@pytest.fixture(scope="module")
def unlabelled():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fault_trial, "FAMILIES", {"haze": ("smudges", 5)})
        patch.setattr(fault_trial, "FRAMES", 160)
        return Adapter.from_model(own_networks.normless(), source=list(CLEAN[300:800]), method="bn")


@pytest.mark.parametrize("order", ["shuffled", "in runs"])
def test_unlabelled_source_images_are_enough_to_follow_a_camera(unlabelled, order):
    places = np.arange(300) if order == "shuffled" else np.argsort(TRUTHS[:300], kind="stable")
    truths, clean = TRUTHS[places], CLEAN[places]
    faded = feed(unlabelled.for_sensor("faded"), corrupted(clean, "contrast"))
    assert error(faded, truths) < error(faded, truths, "frozen_label") - 20
    sound = feed(unlabelled.for_sensor("sound"), clean)
    assert error(sound, truths) <= error(sound, truths, "frozen_label") + 1
    assert faded[-1].drift > 10 * sound[-1].drift


@pytest.mark.parametrize("method", ["dplot", "cotta", "rmt", "adacontrast", "eata", "sar", "roid"])
def test_every_method_trains_only_a_transformers_norm_layers(method):
    source = list(zip(CLEAN[:24], TRUTHS, strict=False))
    given = {"mode": "batch", "method": method, "batch_size": 4}
    model = Adapter.from_model(network := own_networks.transformer(), 32, source=source, **given)
    assert {p.state for p in feed(model, CLEAN[:4])} == {"adapting"}
    tensors = model._sensor.capture().tensors
    changed = [
        name
        for name, before in network.named_parameters()
        if not torch.equal(before, tensors[f"method.student.{name}"])
    ]
    assert all("norm" in name for name in changed)
    assert changed or method in ("eata", "sar")  # which learn only from confident answers


@pytest.mark.parametrize(
    "layout", [Layout(2, 1, 1), Layout(2, 0, 1), Layout(1), Layout(2, apart=9)], ids=str
)
@pytest.mark.parametrize("seed", range(2))
def test_a_mixing_gives_patches_the_sources_correlations(layout, seed):
    generator = torch.Generator().manual_seed(seed)
    theirs, ours = (
        torch.randn(500, 9, 8, generator=generator) @ torch.block_diag(*torch.eye(4) + blend)
        for blend in torch.randn(2, 2, 4, 4, generator=generator) / 4
    )
    if layout.apart:
        theirs, ours = (x + 3 * torch.randn(9, 8, generator=generator) for x in (theirs, ours))
    theirs, ours = (
        x.movedim((0, 2), (1 - layout.token_axis, layout.channel_axis)) for x in (theirs, ours)
    )
    layer = Alignment(layout, 8 * layout.groups, mixing := Mixing(2, 4))
    layer.expect(layer.moments(theirs))
    wanted, found = layer.correlations(theirs), layer.correlations(ours)
    assert not mixing.map_between(wanted, wanted, layer.patch_statistics[1]).any()
    layer.running_mean, layer.running_var = mean_and_variance(layer.moments(ours))
    unmixed = layer(ours)
    mixing.upper, mixing.lower = mixing.map_between(found, wanted, layer.patch_statistics[1])
    left = layer.correlations(mixed := layer(ours)) - wanted
    assert left.norm() < 0.35 * (found - wanted).norm()
    class_tokens = (x.narrow(layout.token_axis, 0, layout.class_tokens) for x in (mixed, unmixed))
    assert torch.equal(*class_tokens)


@pytest.mark.parametrize("make", NETWORKS, ids=["ViT", "CLIP", "ConvNeXt", "Swin", "GroupNorm"])
def test_each_row_of_a_step_is_mixed_by_its_own_map(make, monkeypatch):
    monkeypatch.setattr("stream_tta.models.alignment_places._POOLED_LAYERS", 1)
    model, images = Classifier(make(), CIFAR_INPUTS), to_images(CLEAN[:3], "cpu")
    add_alignments(model, 10**6, mixed=True)
    together, alone = Twin(model, rows=3), Twin(model)
    before = together.views(images)[0]
    torch.testing.assert_close(before, model(images), atol=1e-5, rtol=0)
    for name, columns in by_layer(model.network, together.table).items():
        if name.endswith("mixing"):
            columns[1:].normal_(0, 0.3, generator=torch.Generator().manual_seed(0))
    mixed = together.views(images)[0]
    assert [torch.equal(*pair) for pair in zip(mixed, before, strict=True)] == [True, False, False]
    for row in range(3):
        alone.table[0] = together.table[row]
        torch.testing.assert_close(alone.views(images[[row]])[0, 0], mixed[row], atol=1e-5, rtol=0)


def test_a_sensor_whose_channels_are_mixed_resumes_exactly(tmp_path):
    first = Adapter.from_model(own_networks.normless(), source=list(CLEAN[:100]), method="bn")
    feed(first, (frames := corrupted(CLEAN[:80], "gaussian_noise"))[:50])
    first.save(tmp_path)
    (second := first.for_sensor("sensor-0")).restore(tmp_path)
    assert feed(second, frames[50:], 50) == feed(first, frames[50:], 50)
    assert any(layer.mixing for layer in alignments(second._factory.bundle.model).values())
