"""A module in memory, with its source images as PyTorch's users hold them."""

import re
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset

import own_networks
from adapting import CLEAN, TRUTHS, adapter, feed, state
from harness import ROOT
from stream_tta import Adapter, UsageError
from stream_tta.commands.snapshots import ExportSettings, export
from stream_tta.models.classifier import to_images
from stream_tta.models.specs import CIFAR_INPUTS
from stream_tta.preparation.torch_data import read_torch_data

pytestmark = pytest.mark.usefixtures("brief_starts")

INPUTS = CIFAR_INPUTS.model_dump(include={"size", "mean", "std"})
IMAGES = to_images(CLEAN[:60], "cpu")
NORMALISED = (IMAGES - torch.tensor(INPUTS["mean"]).view(3, 1, 1)) / torch.tensor(
    INPUTS["std"]
).view(3, 1, 1)
DATASET = TensorDataset(NORMALISED, torch.tensor(TRUTHS[:60]))


def test_the_manuals_lines_adapt_and_leave_the_module_as_it_was(capsys):
    (lines,) = re.findall(
        r"```python\n([^`]*from_model.*?)```", (ROOT / "docs/models.md").read_text(), re.S
    )
    assert len(list(filter(None, lines.splitlines()))) <= 5
    model = own_networks.plain(lambda logits: logits.softmax(1)).train()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    given = {"model": model, "loader": DataLoader(DATASET, 16, shuffle=True), "frames": IMAGES}
    random_state = torch.get_rng_state()
    exec(lines.replace("model, 224", "model, 32"), given)
    assert len(capsys.readouterr().out.splitlines()) == 60
    assert given["camera"].feed(IMAGES[0])[0].frozen_weight is not None
    assert all(torch.equal(tensor, before[name]) for name, tensor in model.state_dict().items())
    assert all(layer.training and not layer._forward_hooks for layer in model.modules())
    assert all(p.requires_grad and p.is_contiguous() for p in model.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)


class Streamed(IterableDataset):
    def __iter__(self):
        return iter(DATASET)


PAIRS = list(zip(map(Image.fromarray, CLEAN[:60]), TRUTHS.tolist(), strict=False))


@pytest.mark.parametrize(
    "source",
    [
        DATASET,
        PAIRS,
        DataLoader(DATASET, None),
        DataLoader(Streamed(), 7),
        DataLoader([*DATASET, (IMAGES[0] * 0, 0)], 7, sampler=SubsetRandomSampler(range(60))),
        DataLoader(
            [{"pixel_values": x, "labels": y} for x, y in zip(IMAGES, TRUTHS, strict=False)], 8
        ),
        list(DataLoader(DATASET, 8)),
        (CLEAN[:60], TRUTHS[:60]),
        TensorDataset(IMAGES, torch.eye(10)[TRUTHS[:60].tolist()]),
        [{"pixel_values": x[None], "labels": int(y)} for x, y in DATASET],
    ],
)
def test_a_source_in_any_usual_form_gives_the_same_images(source):
    images = read_torch_data(source, CIFAR_INPUTS, 100, 0)
    found = [(images.read(n).tobytes(), label) for n, label in enumerate(images.labels.values)]
    assert sorted(found) == sorted(zip(map(np.ndarray.tobytes, CLEAN[:60]), TRUTHS, strict=False))


def test_a_long_loader_that_is_sorted_by_class_is_drawn_from_at_random():
    loader = DataLoader(sorted(DATASET, key=lambda pair: pair[1]), 8)
    assert len(set(read_torch_data(loader, CIFAR_INPUTS, 20, 0).labels.values)) > 5


def test_an_image_and_a_time_in_any_usual_form_give_the_same_answer_with_its_scores():
    model, pixels, image = adapter(method="source"), CLEAN[0], IMAGES[0]
    forms = [pixels, pixels / 255, pixels.transpose(2, 0, 1), torch.tensor(pixels), image[None]]
    forms += [
        image,
        image.double().requires_grad_(),
        image[:1],
        image[0],
        (255 * image).round().byte(),
    ]
    moments = [datetime(2026, 1, 1, tzinfo=UTC), np.datetime64("2026-01-01"), 1767225600000.0]
    answers = [model.feed(form, "a", moments[n % 3])[0] for n, form in enumerate(forms)]
    assert answers == answers[:1] * len(forms)
    first = answers[0]
    assert (first.time, first.scores[first.label]) == (1767225600000, first.confidence)
    assert (len(first.scores), sum(first.scores)) == (10, pytest.approx(1))
    assert b"scores" not in first.pack()


@pytest.mark.parametrize(
    "ending",
    [
        lambda logits: SimpleNamespace(logits=logits.double()),
        lambda logits: {"loss": None, "logits": logits.half()},
        lambda logits: (logits.softmax(1).bfloat16(), "more"),
        lambda logits: logits.squeeze(),
        lambda logits: logits.log_softmax(1)[:, :, None, None],
    ],
)
def test_a_network_may_return_its_scores_in_any_usual_form(ending):
    theirs = own_networks.plain().eval()(NORMALISED[:4]).softmax(1)
    model = Adapter.from_model(own_networks.Wrapped(ending), **INPUTS, method="source")
    np.testing.assert_allclose(
        [p.scores for p in feed(model, CLEAN[:4])], theirs.detach(), atol=0.01
    )


@pytest.mark.parametrize("ending", [lambda z: z[:, 0], lambda z: z[:, :1].sigmoid().squeeze()])
def test_one_logit_stands_for_two_classes(ending):
    theirs = own_networks.plain().eval()(NORMALISED[:4])[:, 0].sigmoid().detach()
    given = {"classes": ["other", "shirt"], "mode": "batch", "batch_size": 1, "method": "source"}
    model = Adapter.from_model(own_networks.Wrapped(ending).double(), **INPUTS, **given)
    np.testing.assert_allclose([p.scores[1] for p in feed(model, CLEAN[:4])], theirs, atol=1e-4)


@pytest.mark.parametrize(
    "ending",
    [
        lambda z: z.softmax(1)[:, 1],
        lambda z: z.log_softmax(1).exp()[:, 1:2],
        lambda z: 1 - z[:, :1].sigmoid().clamp(1e-6, 1 - 1e-6),
        lambda z: torch.stack([z[:, 0].sigmoid(), z[:, 1].sigmoid()]).mean(0),
        lambda z: (z[:, 0].sigmoid() + z[:, 1].sigmoid()) / 2,
    ],
)
def test_so_does_one_probability(ending):
    theirs = ending(own_networks.plain().eval()(NORMALISED[:8])).flatten().detach()
    model = Adapter.from_model(own_networks.Wrapped(ending), **INPUTS, method="source")
    np.testing.assert_allclose([p.scores[1] for p in feed(model, CLEAN[:8])], theirs, atol=1e-4)


@pytest.mark.parametrize(
    "ending",
    [
        lambda z: z[:, 0] / 1000 + 0.5,
        lambda z: z.sigmoid() @ torch.full((10, 1), 0.05),
        lambda z: (z[:, 0].sigmoid() / 10 + 0.6).logit(),
        lambda z: z[:, 0].sigmoid() * (z[:, 1] / 1000 + 0.5),
    ],
)
def test_a_logit_that_happens_to_lie_between_0_and_1_stays_one(ending):
    theirs = ending(own_networks.plain().eval()(NORMALISED[:4])).flatten().detach().sigmoid()
    model = Adapter.from_model(own_networks.Wrapped(ending), **INPUTS, method="source")
    np.testing.assert_allclose([p.scores[1] for p in feed(model, CLEAN[:4])], theirs, atol=1e-4)


@pytest.mark.parametrize(("labels", "warns"), [([1, 1, 1, 0], True), ([1, 1, 1, 1], False)])
def test_a_network_that_always_names_one_class_is_named(labels, warns, caplog):
    module = own_networks.Wrapped(lambda z: z[:, 0].abs())
    source = list(zip(CLEAN[:8], 2 * labels, strict=True))
    Adapter.from_model(module, **INPUTS, source=source, method="source")
    assert ("one class only" in caplog.text) == warns


def test_sensors_share_the_model_and_nothing_that_they_learn(tmp_path):
    first, alone = (Adapter.from_model(own_networks.plain(), batch_size=24, sensor=s) for s in "ab")
    second = first.for_sensor("b")
    feed(first, CLEAN[100:140] // 3)
    assert feed(second, CLEAN[:40]) == feed(alone, CLEAN[:40])
    assert second._factory is first._factory
    second.save(tmp_path)
    (again := alone.for_sensor("b")).restore(tmp_path)
    assert state(again, "condition") == state(second, "condition") != state(first, "condition")


def test_class_names_come_from_a_data_set_a_config_or_a_mapping():
    names, module, dataset = (
        list("jihgfedcba"),
        own_networks.Wrapped(),
        TensorDataset(*DATASET[:20]),
    )
    numbers, given = {name: names.index(name) for name in sorted(names)}, {"method": "source"}
    dataset.classes = names
    assert (
        Adapter.from_model(module, **INPUTS, **given, source=DataLoader(dataset)).classes == names
    )
    assert Adapter.from_model(module, 32, **given, classes=numbers).classes == names
    module.config = SimpleNamespace(id2label=dict(enumerate(names)))
    assert Adapter.from_model(module, 32, **given, device=torch.device("cpu")).classes == names


def test_a_convolution_is_a_head_though_the_source_lacks_some_of_its_classes():
    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Conv2d(16, 5, 1), nn.AdaptiveAvgPool2d(1)
    source = CLEAN[:20], TRUTHS[:20] % 3
    assert len(Adapter.from_model(nn.Sequential(*layers), 32, source=source).classes) == 5


class ByKeyword(nn.Module):
    """A backbone that names its blocks' inputs, and returns a map with the channels last."""

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 8, 8)
        self.block = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)

    def forward(self, images):
        return self.block(src=self.patches(images).flatten(2).mT).unflatten(1, (4, 4))


def test_a_block_that_is_called_by_keyword_is_aligned(tmp_path):
    model = Adapter.from_model(ByKeyword(), 32, source=(CLEAN[:30], TRUTHS[:30]), method="bn")
    assert model._factory.bundle.model.network.fitted_head.in_features == 16
    assert feed(model, CLEAN[:40] // 4)[-1].drift > 0.05
    model.save(tmp_path)
    with pytest.raises(UsageError, match="only its own program"):
        export(ExportSettings(run=tmp_path))


def test_a_network_that_draws_at_random_is_named(caplog):
    Adapter.from_model(own_networks.Wrapped(nn.functional.dropout), 32, method="source")
    assert "draws at random" in caplog.text


def half(images):
    return images.half()


def detecting(logits):
    return [{"boxes": row, "labels": row} for row in logits]


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda m: Adapter(m), "use Adapter.from_model"),
        (lambda m: Adapter.from_model(m.state_dict()), "Give a torch.nn.Module"),
        (lambda m: Adapter.from_model(m), "does not say its input's size"),
        (lambda m: Adapter.from_model(m, "large"), "Cannot use `size`"),
        (lambda m: Adapter.from_model(m, 32, std=0), "Cannot use `std`"),
        (lambda m: Adapter.from_model(m, 32, mean=(1, 2)), "one number, or three"),
        (lambda m: adapter().save(None), "Give a path"),
        (lambda m: Adapter.from_model(m, 32, classes=["a", "b"]), "10 outputs, but 2 class"),
        (lambda m: Adapter.from_model(m, 32, mood="live"), "Did you mean 'mode'"),
        (lambda m: Adapter.from_model(m, 32, source=7), "Give a Dataset"),
        (lambda m: Adapter.from_model(m, 32, validation=7), "`validation` cannot be"),
        (lambda m: Adapter.from_model(m, (3, 32, 32)), "a side, or a width and a height"),
        (lambda m: Adapter.from_model(own_networks.Wrapped(beginning=half), 32), "in float32"),
        (lambda m: Adapter.from_model(m, 32, source=[]), "it is empty"),
        (lambda m: Adapter.from_model(m, 32, source=[{"x": 1}]), "none of the keys"),
        (lambda m: Adapter.from_model(m, 32, source=DATASET), "Give the mean and std"),
        (lambda m: Adapter.from_model(own_networks.Wrapped(detecting), 32), "--region"),
        (lambda m: Adapter.from_model(m, 32).for_sensor(3), "name is text"),
        (lambda m: adapter().feed(NORMALISED[0]), "not from 0 to 1"),
        (lambda m: adapter().feed(IMAGES), "not that of one image"),
        (lambda m: adapter().feed(None), "it is a NoneType"),
        (lambda m: adapter().feed(IMAGES[0], time="noon"), "Cannot use the time"),
    ],
)
def test_a_wrong_argument_is_named(call, phrase):
    with pytest.raises(UsageError, match=phrase):
        call(own_networks.Wrapped())
