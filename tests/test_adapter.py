"""The Python API with no transport, and what it shares with `run`."""

import numpy as np
import pytest

from harness import TINY, answers, read_csv
from stream_tta import Adapter, ModelSettings, RunSettings, UsageError, run
from stream_tta.scenarios.stream import Stream

IMAGE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_it_answers_as_run_does_and_takes_over_where_a_run_ends(mode, tmp_path):
    settings = RunSettings(
        bundle=TINY, data="sample", per_segment=3, batch_size=12, mode=mode, out=tmp_path
    )
    run(settings)
    model, ours = Adapter(settings), []
    for shot in (shot for group in Stream(settings).play() for shot in group):
        ours += model.feed(shot.pixels, f"sensor-0/{shot.position}", 100 * shot.position)
        ours += model.flush() if shot.ends_segment else []
    assert answers(p.model_dump() for p in ours) == answers(read_csv(tmp_path))
    heir = Adapter(settings)
    heir.restore(tmp_path)
    assert heir.feed(IMAGE, "x", 0) + heir.flush() == model.feed(IMAGE, "x", 0) + model.flush()


def test_shadow_publishes_the_frozen_answer_and_scores_the_adapted_one(tmp_path):
    small = {"bundle": TINY, "data": "sample", "per_segment": 20, "method": "bn"}
    plain, frozen, shadow = (
        run(RunSettings(**small | changes, out=tmp_path / name))
        for name, changes in (("p", {}), ("f", {"method": "source"}), ("s", {"shadow": True}))
    )
    assert shadow["error"] == plain["error"] != frozen["error"] == shadow["frozen_error"]
    rows = read_csv(tmp_path / "s")
    assert answers(rows) == answers(read_csv(tmp_path / "f"))
    assert [r["shadow_label"] for r in rows] == [r["label"] for r in read_csv(tmp_path / "p")]
    with pytest.raises(UsageError, match="--no-frozen"):
        ModelSettings(bundle=TINY, shadow=True, frozen=False)


def test_what_cannot_be_used_is_named_and_changes_nothing(tmp_path):
    model = Adapter(ModelSettings(bundle=TINY, batch_size=2))
    model.feed(IMAGE)
    model.save(tmp_path / "state")
    for image in (IMAGE / 255, IMAGE.transpose(2, 0, 1), b"junk", tmp_path / "absent.png", None):
        with pytest.raises(UsageError, match="Cannot use the image"):
            model.feed(image)
    with pytest.raises(UsageError, match="no saved state"):
        model.restore(tmp_path)
    with pytest.raises(UsageError, match=r"--mode batch \(not live\)"):
        Adapter(ModelSettings(bundle=TINY, batch_size=2, mode="live")).restore(tmp_path / "state")
    with pytest.raises(UsageError, match="holds the state of 'sensor-0'"):
        Adapter(ModelSettings(bundle=TINY), "other").save(tmp_path / "state")
    next(tmp_path.glob("state/*/chunks/*")).write_bytes(b"rot")
    with pytest.raises(UsageError, match="damaged"):
        model.restore(tmp_path / "state")
    assert [p.id for p in model.feed(IMAGE)] == ["0", "1"]
