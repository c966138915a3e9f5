"""The frames that a scenario file makes."""

from functools import cache
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from harness import assert_refused, cli
from simulating import DAY, HEAD, HOUR, SHIPPED, effect, plain, shots_of, stream_of, write
from stream_tta import PreviewSettings, UsageError, preview
from stream_tta.corruptions.effects import EFFECTS
from stream_tta.producer.records import to_records
from stream_tta.reporting import contact_sheet
from stream_tta.settings import StreamSettings
from stream_tta.transport.log import Topic
from stream_tta.transport.records import Flush, Frame, unpack

WALK = '{ curve = "walk", from = 1, high = 2, step = 0.3 }'

EVERYTHING = (
    "sensors = 2\n"
    + "".join(effect(name, WALK) for name in EFFECTS)
    + '[[events]]\nevent = "swap"\nat = "7h"\n'
)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("all"), EVERYTHING, HEAD.replace("10d", "12h"))
    return path, shots_of(stream_of(path))


@settings(max_examples=3)
@given(start=st.integers(0, 11), slots=st.lists(st.integers(0, 23), min_size=1, max_size=8))
def test_a_frame_is_the_same_from_any_start_and_in_any_batch(everything, start, slots):
    path, whole = everything
    late = stream_of(path, from_=f"{start}h")
    assert (shots_of(late), len(late)) == (whole[2 * start :], 24 - 2 * start)
    positions, sensors = np.divmod(slots, 2)
    assert plain(late.script.shoot(sensors, positions)) == [whole[slot] for slot in slots]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
@settings(max_examples=3)
@given(share=st.floats(0, 0.99))
def test_a_shipped_scenario_can_be_sought(path, share):
    stream = cache(stream_of)(path)
    start = int(share * len(stream))
    first, second = (plain(next(stream.play(start + n))) for n in (0, 7))
    assert first[7:] == second[: len(first) - 7]


def test_a_frame_depends_on_seed_sensor_and_time_alone(tmp_path):
    effects = effect("dust", WALK) + effect("gaussian_noise", 2)

    def frames(text, head=HEAD, **given):
        shots = shots_of(stream_of(write(tmp_path, text, head), **given))
        return [(s.time, s.pixels, s.truth) for s in shots if s.sensor == "b"][:240]

    usual = frames('sensors = ["a", "b"]\n' + effects)
    assert [time for time, *_ in usual] == list(range(0, 10 * DAY, HOUR))
    assert frames('sensors = ["b"]\n' + effects, HEAD.replace("10d", "12d")) == usual
    assert frames('sensors = ["b"]\n' + effects + effect("fog", 0)) == usual
    assert not set(frames('sensors = ["b"]\n' + effects, seed=1)) & set(usual)


def test_effects_combine_in_physical_order_whatever_the_files(tmp_path):
    parts = [effect("dead_pixels", 5), effect("defocus_blur", 5), effect("brightness", 5)]
    forwards, backwards = (
        next(stream_of(write(tmp_path, "".join(order))).play())[0].pixels
        for order in (parts, parts[::-1])
    )
    assert np.array_equal(forwards, backwards)
    assert 10 < (forwards == 0).all(2).sum() < 50  # neither blurred nor brightened


def test_a_wipe_gives_clean_frames_and_then_other_dust(tmp_path):
    ramp = '{ curve = "ramp", to = 4, end = "4d" }'
    text = effect("dust", ramp) + '[[events]]\nevent = "wipe"\nat = "5d"'
    script = stream_of(write(tmp_path, text)).script
    new, dusty, wiped, again = script.stills(0, 24 * np.array([0, 4, 5, 9])).astype(float)
    assert np.array_equal(new, wiped)
    assert min(np.abs(a - b).mean() for a, b in ((new, dusty), (new, again), (dusty, again))) > 5
    shots = script.shoot(np.zeros(3, int), np.array([0, 2, 96]))
    assert [shot.segment for shot in shots] == [("clean", 0), ("dust", 0), ("dust", 4)]


def test_classes_are_shuffled_or_come_in_runs(tmp_path):
    head = HEAD.replace("1/h", "10/h")
    shuffled = shots_of(stream_of(write(tmp_path, "", head)))
    assert len({shot.pixels for shot in shuffled[:200]}) == 200
    assert np.mean([len([*run]) for _, run in groupby(s.truth for s in shuffled)]) < 1.3
    runs = shots_of(stream_of(write(tmp_path, 'order = "runs"\nrun_length = 20', head)))
    assert np.mean([len([*run]) for _, run in groupby(s.truth for s in runs)]) == pytest.approx(
        22, abs=3
    )
    assert len({shot.truth for shot in runs}) == 10


def test_dropped_frames_are_not_sent_and_stuck_ones_repeat(tmp_path):
    head = HEAD.replace("1/h", "10/h")
    stream = stream_of(write(tmp_path, effect("dropped_frames", 3), head))
    records = to_records(shot for some in stream.play() for shot in some)
    *frames, last = (unpack(r.value, Frame, Flush) for r in records if r.topic is Topic.FRAMES)
    assert len(frames) == stream.count_frames() == pytest.approx(0.7 * 2400, rel=0.05)
    assert (last, len(records)) == (Flush(), 2 * len(frames) + 1)
    assert all(frame.time == 360_000 * int(frame.id.split("/")[1]) for frame in frames)

    noise = effect("gaussian_noise", 1)
    sound, stuck = (
        shots_of(stream_of(write(tmp_path, noise + more, head)))
        for more in ("", effect("stuck_frames", 3))
    )
    assert [shot.truth for shot in stuck] == [shot.truth for shot in sound]
    repeats = [len([*run]) for _, run in groupby(shot.pixels for shot in stuck)]
    assert set(repeats) == {1, 20}
    assert repeats.count(20) == pytest.approx(0.3 * 120, rel=0.3)


def test_frames_take_the_files_size_and_can_be_grey(tmp_path):
    np.savez(tmp_path / "d.npz", images=np.full((1, 90, 70, 3), (200, 40, 0), np.uint8), labels=[0])
    text = "size = [80, 45]\ngrey = true\n" + effect("gaussian_noise", 2) + effect("frost", 1)
    stream = stream_of(write(tmp_path, text), data=str(tmp_path / "d.npz"), per_segment=1)
    pixels = next(stream.play())[0].pixels
    assert pixels.shape == (45, 80, 3)
    assert (pixels == pixels[..., :1]).all()


def test_from_has_three_spellings_and_bounds(tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text('from = "3d"')
    assert StreamSettings(data="x", config=tmp_path / "c.toml").from_ == "3d"
    monkeypatch.setenv("STREAM_TTA_FROM", "2d")
    assert StreamSettings(data="x", config=tmp_path / "c.toml").from_ == "2d"
    assert stream_of(write(tmp_path, "")).first == 48
    with pytest.raises(UsageError, match="lasts 10d"):
        stream_of(write(tmp_path, ""), from_="10d")
    with pytest.raises(UsageError, match="--from '11': give a time with its unit"):
        stream_of(write(tmp_path, ""), from_="11")


def test_the_flag_overrides_a_number_of_sensors_and_not_their_names(tmp_path):
    assert len(stream_of(write(tmp_path, "sensors = 3"), sensors=1)) == 240
    with pytest.raises(UsageError, match="Leave out --sensors"):
        stream_of(write(tmp_path, 'sensors = ["a"]'), sensors=2)


def test_a_preview_shows_the_frames_and_the_curves(tmp_path, monkeypatch):
    data = tmp_path / "d.npz"
    np.savez(data, images=np.full((1, 32, 32, 3), (200, 0, 200), np.uint8), labels=[0])
    steps = effect("darkness", '{ curve = "steps", times = ["5d"], values = [5] }')
    out = tmp_path / "new/sheet.png"
    result = cli("preview", "--from", "1d", data=data, scenario=write(tmp_path, steps), out=out)
    assert result.returncode == 0, result.stderr
    counts = {colour: n for n, colour in Image.open(out).convert("RGB").getcolors(2**20)}
    assert min(counts[200, 0, 200], counts[25, 0, 25]) > 20_000
    assert counts[0x1F, 0x77, 0xB4] > 100
    monkeypatch.setattr(contact_sheet, "STILLS", 2)
    given = {"data": "sample", "per_segment": 2, "scenario": "gradual"}
    assert Image.open(preview(PreviewSettings(**given, out=out))).format == "PNG"
    with pytest.raises(UsageError, match="PNG"):
        preview(PreviewSettings(**given, out=tmp_path))
    assert_refused(cli("preview", data="sample", scenario="none.toml", out=out), "none.toml")
