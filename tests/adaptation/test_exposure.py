"""Brightening underexposed frames."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapting import CLEAN, TRUTHS, adapter, error, feed
from stream_tta.adaptation.live.exposure import brightened, least_brightness
from stream_tta.adaptation.live.policy import POLICY
from stream_tta.methods.class_statistics import expectations

UNDEREXPOSED, CLIPPED = POLICY.underexposed, POLICY.clipped


def test_the_sources_brightness_is_read_from_the_model_and_no_class_is_too_dark(bundle):
    unmeasured = least_brightness(bundle.model, expectations(bundle.model, {}), UNDEREXPOSED)
    assert unmeasured == pytest.approx(UNDEREXPOSED * CLEAN.mean() / 255, abs=0.02)
    darkest = min(CLEAN[c == TRUTHS].mean() for c in range(10)) / 255
    measured = least_brightness(
        bundle.model, expectations(bundle.model, bundle.prepared), UNDEREXPOSED
    )
    assert measured == pytest.approx(darkest, abs=0.02)
    assert measured < unmeasured
    assert least_brightness(bundle.model, {}, UNDEREXPOSED) == 0


@given(st.integers(0, 255), st.integers(1, 8), st.floats(0, 0.5))
def test_a_frame_is_never_darkened_overexposed_or_clipped(top, skew, least):
    pixels = (top * np.random.default_rng(top).random((20, 20, 3)) ** skew).astype(np.uint8)
    lifted = brightened(pixels, least, CLIPPED)
    assert (lifted >= pixels).all()
    assert lifted.mean() <= max(pixels.mean(), 255 * least + 0.5)
    assert (lifted[pixels < 255] == 255).sum() <= 2 * CLIPPED * pixels.size


def test_light_that_changes_with_every_frame_is_evened_out(policy):
    light = 0.5 ** np.random.default_rng(0).uniform(0, 4, (150, 1, 1, 1))
    frames = (CLEAN[:150] * light).astype(np.uint8)

    def measured():
        answers = feed(adapter(method="bn"), frames)
        return error(answers, TRUTHS[:150])

    evened = measured()
    policy(underexposed=0)
    assert evened < measured() - 3
