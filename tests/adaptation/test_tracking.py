"""Each rule of tracking, with it and without."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import own_networks
from adapting import CLEAN, TRUTHS, adapter, corrupted, error, feed, saved
from stream_tta import Adapter
from stream_tta.adaptation.live.policy import POLICY
from stream_tta.adaptation.live.statistics import ANCHOR, NORMALISING, under_new_weights, untracked
from stream_tta.adaptation.live.trainer import suited_rates
from stream_tta.methods.dplot import Dplot
from stream_tta.methods.scenes import beyond_scenes, describe_scenes
from stream_tta.methods.tent import Tent
from stream_tta.models.norms import by_layer, channel_moments, read_statistics, rebase

ONE_CLASS = corrupted(CLEAN[TRUTHS == 7][:120], "brightness")


@pytest.fixture
def tracked(eager, policy):
    """A sensor's tracked model alone, in one condition."""
    policy(neutral_share=np.inf, most_share=1, onset_evidence=np.inf)

    def play(frames, **changes):
        policy(**changes)
        return (model := adapter(method="bn")), feed(model, frames)

    return play


def moved(model, layer):
    network = model._factory.bundle.model.network
    tracked = saved(model).tensors["condition.0.statistics"][NORMALISING]
    before, after = (
        by_layer(network, one)[layer][1] for one in (read_statistics(network), tracked)
    )
    return (after / before).log().abs().mean()


@given(st.integers(0, 2**32), st.floats(0.1, 10))
def test_a_gap_along_the_classes_moves_a_layer_less_than_a_fault_of_its_size(seed, size):
    generator = torch.Generator().manual_seed(seed)
    noise, fault = (torch.randn(n, 64, generator=generator) for n in (200, 2))
    means = torch.linspace(-1, 1, 200).sign()[:, None] + 0.1 * noise
    scenes = describe_scenes(torch.stack([means, torch.ones_like(means)]), 1)
    gaps = torch.stack([torch.ones(64), torch.zeros(64)]), fault
    classes, faults = (size * gap / gap.square().mean().sqrt() * scenes[0] for gap in gaps)
    kept = [
        beyond_scenes(g, scenes, torch.tensor(0.1), 6).norm() / g.norm() for g in (classes, faults)
    ]
    assert kept[0] < kept[1] < 1
    assert beyond_scenes(0 * fault, scenes, torch.tensor(0.1), 6).abs().max() == 0


def test_the_first_frames_after_a_change_are_answered_again_to_find_their_class(tracked):
    again, once = (tracked(ONE_CLASS, second_looks=looks)[1] for looks in (2, 0))
    assert error(again, [7] * 120) < error(once, [7] * 120) - 5


def test_one_class_in_view_hardly_moves_the_last_layers(tracked):
    wary, bold = (tracked(ONE_CLASS, deep_share=share)[0] for share in (POLICY.deep_share, 0))
    assert moved(wary, "layer3.0.bn2") < moved(bold, "layer3.0.bn2") / 2


def test_video_of_one_object_at_a_time_is_not_taken_for_the_sensor(tracked):
    shifts = [(n // 5 - 2, int(abs(n % 10 - 4.5)) - 2) for n in range(20)]
    frames = [np.roll(image, shift, (0, 1)) for image in CLEAN[:4] for shift in shifts]
    cautious, bold = (tracked(frames, least_variety=least)[0] for least in (0.1, 1))
    assert moved(cautious, "layer1.0.bn2") < moved(bold, "layer1.0.bn2") / 1.5


def test_the_statistics_move_within_a_few_frames_of_a_change(tracked):
    frames = corrupted(CLEAN[:20], "brightness")
    soon, late = (tracked(frames, first_group_frames=first)[1] for first in (4, 20))
    assert error(soon, TRUTHS[:20]) < error(late, TRUTHS[:20]) - 20


@pytest.mark.parametrize("coverage", [0, 0.25, 1])
def test_an_updates_frames_become_the_anchor_as_far_as_they_cover_the_classes(coverage):
    source, batch = np.float32([[[0], [1]], [[4], [1]]])
    anchor = under_new_weights(untracked(source), batch, batch, coverage)[ANCHOR]
    assert anchor[0, 0] == pytest.approx(4 * coverage)


def test_smaller_weights_learn_at_lower_rates(bundle):
    def rates(kind, scale):
        method = kind(bundle)
        for one in method.student.parameters():
            one.data = one.data * scale
        return suited_rates(method, POLICY)

    assert rates(Dplot, 0.1) == pytest.approx(rates(Dplot, 1) / 10, abs=0.01)
    assert (rates(Dplot, 10), rates(Tent, 0.1)) == (1, 1)


@given(st.integers(0, 2**32))
def test_new_statistics_leave_a_layers_output_as_it_was(seed):
    torch.manual_seed(seed)
    layer, x = nn.BatchNorm2d(4).eval(), 3 * torch.randn(8, 4, 5, 5) + 2
    x[:, 0] = 1  # a dead channel
    for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        tensor.data.uniform_(0.1, 2)
    before = layer(x)
    rebase(layer, channel_moments(layer, x))
    torch.testing.assert_close(layer(x), before, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(layer.train()(x), before, atol=1e-2, rtol=1e-2)


def test_stored_statistics_that_are_not_the_sources_ruin_no_adapted_model():
    network = own_networks.plain()
    for layer in (one for one in network.modules() if isinstance(one, nn.BatchNorm2d)):
        layer.bias.data += 2 * layer.weight.data  # which the stored mean makes up for
        layer.running_mean += 2 * (layer.running_var + layer.eps).sqrt()
    given = {"mode": "batch", "method": "bn", "batch_size": 100}
    errors = [
        error(
            feed(
                Adapter.from_model(copy.deepcopy(network), 32, source=source, **given), CLEAN[:100]
            ),
            TRUTHS[:100],
        )
        for source in (list(CLEAN[100:300]), None)
    ]
    assert errors[0] < 20 < 50 < errors[1]
