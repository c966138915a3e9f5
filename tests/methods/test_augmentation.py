from dataclasses import replace

import pytest
import torch
from torchvision import transforms
from torchvision.transforms import functional

from checking import assert_near
from stream_tta.methods import augmentation
from stream_tta.methods.augmentation import Augmentation

A_PRIME = Augmentation(padding="reflect", noise_and_blur=False)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.fixture
def draws(monkeypatch):
    """Each uniform draw, as its range and its value."""
    seen, uniform = [], augmentation.uniform

    def record(low, high, generator):
        seen.append(((low, high), uniform(low, high, generator)))
        return seen[-1][1]

    monkeypatch.setattr(augmentation, "uniform", record)
    return seen


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("how", [Augmentation(), A_PRIME], ids=["A", "A-prime"])
def test_a_equals_its_steps_in_torchvisions_first_interface(how, seed, draws):
    x = torch.rand(3, 3, 32, 32, generator=seeded(9))
    ours = how(x, seeded(seed))
    ranges, values = zip(*draws, strict=True)
    assert ranges == (
        *[(0.6, 1.4), (0.7, 1.3), (0.5, 1.5), (-0.06, 0.06), (0.7, 1.3)],
        *[(-15, 15), (-4, 4), (-4, 4), (0.9, 1.1)],
        *[(0.001, 0.5)] * how.noise_and_blur,
        (0, 1),
    )
    for name, factor in augmentation.draw_adjustments(augmentation.COLOUR, seeded(seed)):
        x = getattr(functional, f"adjust_{name}")(x, factor)
    angle, across, down, scale = values[5:9]
    x = functional.pad(x, 16, padding_mode="edge" if how.noise_and_blur else "reflect")
    bilinear = transforms.InterpolationMode.BILINEAR
    x = functional.affine(x, angle, [round(across), round(down)], scale, 0, bilinear)
    x = (functional.gaussian_blur(x, 5, values[9]) if how.noise_and_blur else x)[..., 16:48, 16:48]
    x = x.flip(3) if values[-1] < 0.5 else x
    if how.noise_and_blur:
        assert (ours - x).std() == pytest.approx(0.005, rel=0.1)
    else:
        assert_near(ours, x, 1e-4)


def test_without_flip_no_view_is_mirrored():
    x = torch.zeros(20, 3, 32, 32)
    x[..., :16] = 0.6

    def mirrored(views):
        return views[..., :8].sum((1, 2, 3)) < views[..., 24:].sum((1, 2, 3))

    for flip in (True, False):
        whole = torch.cat([replace(A_PRIME, flip=flip)(x[:1], seeded(s)) for s in range(20)])
        weak, strong = (
            augmentation.weak_views(x, seeded(), flip),
            augmentation.strong_views(x, seeded(), flip),
        )
        for views in (whole, weak, strong):
            assert (3 < mirrored(views).sum() < 17) if flip else not mirrored(views).any()


def test_strong_views_are_drawn_for_each_image_on_8_bits(draws):
    x = torch.rand(1, 3, 16, 16, generator=seeded()).repeat(400, 1, 1, 1)
    views = augmentation.strong_views(x, seeded(), flip=True)
    assert_near(views * 255, (views * 255).round(), 1e-4)
    shares = {ends: sum(e == ends for e, _ in draws) / 400 for ends, _ in draws}
    expected = {(0, 1): 3, (0.6, 1.4): 3 * 0.8, (-0.1, 0.1): 0.8, (0.1, 2): 0.5}
    assert shares == pytest.approx(expected, rel=0.12)
    grey = (views[:, 0] == views[:, 1]).flatten(1).all(1)
    assert grey.float().mean() == pytest.approx(0.2, abs=0.05)
