import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load

import transcription as plain
from stream_tta import corrupt
from stream_tta.data import open_data
from stream_tta.methods import METHODS
from stream_tta.methods.block_selection import measure_blocks, select_blocks
from stream_tta.methods.source_data import SourceData
from stream_tta.methods.warm_up import warm_up
from stream_tta.models.bundle import tensors_to_bytes
from stream_tta.models.classifier import to_images
from stream_tta.progress import silent

every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


@pytest.fixture(scope="module")
def batches():
    data = open_data("sample")
    clean = np.stack([data.read(index) for index in range(32)])
    noisy = corrupt(clean, "gaussian_noise", 3, [(index,) for index in range(32)])
    return to_images(noisy, torch.device("cpu")).split(8)


@pytest.fixture(scope="module")
def bundle64(bundle):
    return replace(bundle, model=copy.deepcopy(bundle.model).double())


def assert_near(ours, theirs, tolerance=1e-9):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance, check_dtype=False)


def saved(method):
    return tensors_to_bytes(method.state_dict())


def transcribed_dplot(bundle, batches):
    student, teacher = (
        plain.parameters(bundle.prepared, f"dplot.{n}.") for n in ("student", "teacher")
    )
    blocks, optimisers = bundle.manifest.selected_blocks, (plain.Adam(), plain.Adam())
    assert 0 < len(blocks) < len(plain.BLOCKS)
    logits = [plain.dplot_step(student, teacher, blocks, *optimisers, x.double()) for x in batches]
    return logits, student, teacher


def test_the_dplot_step_equals_its_transcription(bundle64, batches):
    logits, student, teacher = transcribed_dplot(bundle64, batches)
    ours = METHODS["dplot"](bundle64)
    assert_near([ours.step(x.double()) for x in batches], logits)
    assert_near(plain.parameters(ours.state_dict(), "student."), student)
    assert_near(plain.parameters(ours.state_dict(), "teacher."), teacher)


def test_dplot_in_float32_follows_the_transcription(bundle, batches):
    ours = METHODS["dplot"](bundle)
    assert_near([ours.step(x) for x in batches], transcribed_dplot(bundle, batches)[0], 0.02)


def test_tent_and_bn_equal_their_transcriptions(bundle64, batches):
    source = plain.parameters(bundle64.model.network.state_dict())
    w, adam = dict(source), plain.Adam()
    norms = [name for name in w if "bn" in name]
    tent, bn = METHODS["tent"](bundle64), METHODS["bn"](bundle64)
    for x in (batch.double() for batch in batches):
        assert_near(tent.step(x), plain.entropy_step(w, norms, adam, x))
        assert_near(bn.step(x), plain.forward(source, x))
    assert_near(plain.parameters(tent.state_dict(), "student."), w)


def test_tent_takes_nesterov_steps_at_imagenet_scale(bundle64, batches):
    manifest = bundle64.manifest.model_copy(update={"classes": ["a"] * 101})
    tent, x = METHODS["tent"](replace(bundle64, manifest=manifest)), batches[0].double()
    w = plain.parameters(tent.state_dict(), "student.")
    g = plain.gradient(lambda w: plain.h(plain.forward(w, x)).mean(), w, ["bn1.bias"])["bn1.bias"]
    tent.step(x)
    assert_near(tent.state_dict()["student.bn1.bias"], w["bn1.bias"] - 2.5e-4 * 1.9 * g)


def source_data(batches, loaded):
    images = torch.cat(batches).double()

    def read(indices):
        loaded.append(indices)
        return images[indices]

    return SourceData(read, torch.arange(32) % 3 * 2, batch_size=12), images


def test_warm_up_equals_its_transcription(bundle64, batches):
    source, images = source_data(batches, loaded := [])
    ours = warm_up(bundle64.model, source, 65, torch.Generator().manual_seed(0), silent)
    assert [len(batch) for batch in loaded] == [12] * 5
    student, teacher = (plain.parameters(bundle64.model.network.state_dict()) for _ in range(2))
    plain.warm_up(student, teacher, [images[batch] for batch in loaded])
    assert_near(plain.parameters(ours, "dplot.student."), student)
    assert_near(plain.parameters(ours, "dplot.teacher."), teacher)


def test_block_scores_equal_their_transcription(bundle64, batches):
    source, images = source_data(batches, [])
    ours = measure_blocks(
        bundle64.model, plain.BLOCKS, source, torch.Generator().manual_seed(0), silent
    )

    generator = torch.Generator().manual_seed(0)
    clean, *passes = (torch.randperm(32, generator=generator).split(12) for _ in range(4))
    start = plain.parameters(bundle64.model.network.state_dict())

    def prototypes(w):
        features = torch.cat([plain.features(w, images[batch]) for batch in clean])
        return [features[source.labels[torch.cat(clean)] == c].mean(0) for c in (0, 2, 4)]

    for block, order in zip(plain.BLOCKS, passes, strict=True):
        w, adam = dict(start), plain.Adam()
        for batch in order:
            noise = torch.randn(images[batch].shape, generator=generator)
            plain.entropy_step(w, plain.in_blocks(w, [block]), adam, images[batch] + 0.5 * noise)
        pairs = zip(prototypes(start), prototypes(w), strict=True)
        score = np.mean([p @ q / p.norm() / q.norm() for p, q in pairs])
        assert score < 1 - 1e-6
        assert ours[block] == pytest.approx(score, abs=1e-10)


def test_blocks_above_the_threshold_are_selected_and_a_tie_takes_the_first():
    def selected(*similarities):
        blocks = select_blocks(dict(zip("abcd", similarities, strict=True)), 0.75, None, 0)
        return [block.selected for block in blocks]

    assert selected(0.875, 1, 0.9, 0.5) == [False, True, True, False]
    assert selected(1, 1, 1, 1) == [True, False, False, False]


def test_a_block_that_only_just_passes_must_pass_every_recheck():
    passes, asked = iter([(0.85, 0.8), (0.8, 0.7), (0.89, None)]), []

    def measure(names):
        asked.append("".join(names))
        again = dict(zip("cde", (*next(passes), 0), strict=True))
        return {name: again[name] for name in names}

    blocks = select_blocks({"a": 1, "b": 0.95, "c": 0.82, "d": 0.8, "e": 0}, 0.75, measure, 3)
    assert asked == ["cde", "cde", "ce"]
    assert [(b.selected, b.score) for b in blocks[2:4]] == [(True, 0.8), (False, 0.7)]


@every_method
def test_resumed_equals_uninterrupted(method, bundle, batches):
    first, second = method(bundle), method(bundle)
    first.step(batches[0])
    second.step(batches[3])
    second.load_state_dict(load(saved(first)))
    for x in batches[1:]:
        assert torch.equal(first.step(x), second.step(x))
    assert saved(first) == saved(second)


@every_method
def test_reset_equals_fresh(method, bundle, batches):
    used, fresh = method(bundle), method(bundle)
    used.step(batches[0])
    used.reset()
    assert saved(used) == saved(fresh)
    for x in batches[1:3]:
        assert torch.equal(used.step(x), fresh.step(x))


@every_method
def test_neither_the_input_nor_the_bundle_is_changed(method, bundle, batches):
    def everything():
        return tensors_to_bytes({"x": batches[0], **bundle.model.state_dict(), **bundle.prepared})

    before = everything()
    method(bundle).step(batches[0])
    assert everything() == before


@every_method
def test_predict_gives_the_steps_answer_and_learns_nothing(method, bundle, batches):
    ours = method(bundle)
    before = ours.predict(batches[0])
    ours.predict(batches[1])
    assert_near(ours.step(batches[0]), before, 1e-5)
    assert torch.equal(ours.predict(batches[0]), before) != method.learns


@every_method
def test_one_image_or_black_images_leave_the_model_finite(method, bundle, batches):
    ours = method(bundle)
    for x in (batches[0][:1], torch.zeros(4, 3, 32, 32), batches[1]):
        assert ours.step(x).isfinite().all()
