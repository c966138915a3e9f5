from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import transcription as plain
from checking import assert_near, preparation, source_data
from stream_tta.methods import METHODS
from stream_tta.methods.block_selection import measure_blocks, select_blocks
from stream_tta.methods.choice import find_method
from stream_tta.progress import silent


def transcribed_dplot(bundle, batches, trains=None, warmed=True, off=(), views=None):
    source = bundle.model.network.state_dict()
    student, teacher = (
        plain.parameters(bundle.prepared, f"dplot.{n}.") if warmed else plain.parameters(source)
        for n in ("student", "teacher")
    )
    assert 0 < len(bundle.manifest.selected_blocks) < len(plain.BLOCKS)
    names = (trains or partial(plain.in_blocks, blocks=bundle.manifest.selected_blocks))(student)
    optimisers = [None if name in off else plain.Adam() for name in ("g1", "g2")]
    logits = [
        plain.dplot_step(
            student, teacher, names, *optimisers, x.double(), views, "ensemble" not in off
        )
        for x in batches
    ]
    return logits, student, teacher


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ("", {}),
        ("+entropy=off", {"off": ["g1"]}),
        ("+warm-up=off", {"warmed": False}),
        ("+consistency=off", {"off": ["g2"]}),
        ("+consistency=off+ensemble=off", {"off": ["g2", "ensemble"]}),
        ("+trains=norms", {"trains": plain.norms}),
        ("+threshold=0.5", {"trains": partial(plain.in_blocks, blocks=["layer1.0", "layer2.0"])}),
        ("+trains=layer3.0", {"trains": partial(plain.in_blocks, blocks=["layer3.0"])}),
    ],
)
def test_the_dplot_step_equals_its_transcription(bundle64, batches, options, changes):
    batches = batches[:2] if options else batches
    logits, student, teacher = transcribed_dplot(bundle64, batches, **changes)
    ours = find_method("dplot" + options).build(bundle64)
    assert_near([ours.step(x.double()) for x in batches], logits)
    assert_near(plain.parameters(ours.state_dict(), "student."), student)
    assert_near(plain.parameters(ours.state_dict(), "teacher."), teacher)


@pytest.mark.parametrize("kind", ["noise", "all"])
def test_augmented_views_change_dplots_pseudo_label_alone(bundle64, batches, drawn, kind):
    ours, x = find_method(f"dplot+views={kind}").build(bundle64), batches[0][:3].double()
    answer = ours.step(x)
    assert {(d.how.colour, d.how.affine) for d in drawn} == {(kind == "all",) * 2}
    (logits,), student, _ = transcribed_dplot(bundle64, [x], views=[d.view for d in drawn])
    assert_near(answer, logits)
    assert_near(plain.parameters(ours.state_dict(), "student."), student)


def test_dplot_in_float32_follows_the_transcription(bundle, batches):
    ours = METHODS["dplot"](bundle)
    assert_near([ours.step(x) for x in batches], transcribed_dplot(bundle, batches)[0], 0.02)


def test_tent_and_bn_equal_their_transcriptions(bundle64, batches):
    source = plain.parameters(bundle64.model.network.state_dict())
    w, adam = dict(source), plain.Adam()
    norms = plain.norms(w)
    tent, bn = METHODS["tent"](bundle64), METHODS["bn"](bundle64)
    for x in (batch.double() for batch in batches):
        assert_near(tent.step(x), plain.entropy_step(w, norms, adam, x))
        assert_near(bn.step(x), plain.forward(source, x))
    assert_near(plain.parameters(tent.state_dict(), "student."), w)


def test_source_equals_its_transcription(bundle64, batches):
    w, x = bundle64.model.network.state_dict(), batches[0].double()
    expected = plain.head(w, plain.features(w, x, w, training=False))
    assert_near(METHODS["source"](bundle64).step(x), expected)


def test_tent_takes_nesterov_steps_at_imagenet_scale(bundle64, batches):
    manifest = bundle64.manifest.model_copy(update={"classes": ["a"] * 101})
    tent, x = METHODS["tent"](replace(bundle64, manifest=manifest)), batches[0].double()
    w = plain.parameters(tent.state_dict(), "student.")
    g = plain.gradient(lambda w: plain.h(plain.forward(w, x)).mean(), w, ["bn1.bias"])["bn1.bias"]
    tent.step(x)
    assert_near(tent.state_dict()["student.bn1.bias"], w["bn1.bias"] - 2.5e-4 * 1.9 * g)


def test_warm_up_equals_its_transcription(bundle64, batches):
    source, images = source_data(batches, loaded := [])
    ours = METHODS["dplot"].prepare(bundle64, preparation(source, 65))
    assert [len(batch) for batch in loaded] == [12] * 5
    student, teacher = (plain.parameters(bundle64.model.network.state_dict()) for _ in range(2))
    plain.warm_up(student, teacher, [images[batch] for batch in loaded])
    assert_near(plain.parameters(ours, "student."), student)
    assert_near(plain.parameters(ours, "teacher."), teacher)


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
