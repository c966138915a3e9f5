"""Reading scenario files and their CSV files, and the curves that they describe."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulating import DAY, HEAD, HOUR, effect, write
from stream_tta import UsageError
from stream_tta.durations import parse_duration, show_duration
from stream_tta.scenarios.simulation.chance import brownian
from stream_tta.scenarios.simulation.course import courses_of
from stream_tta.scenarios.simulation.plan import read_plan

RAMP = '{ curve = "ramp", to = 4, start = "1d", end = "5d" }'

CSV = '{ curve = "csv", file = "m.csv", column = "haze" }'

WIPE = '[[events]]\nevent = "wipe"\nat = "6d"\n'


def read(folder, text, head=HEAD):
    write(folder, text, head)
    return read_plan(folder / "s.toml", None)


def curve(folder, text, days=range(10), sensor=0):
    (course,) = courses_of(read(folder, text), sensor, seed=0)
    return course.severity(np.rint(DAY * np.array(days)).astype(np.int64)).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (effect("dust", 2), [2] * 10),
        (effect("dust", RAMP), [0, 0, 1, 2, 3, 4, 4, 4, 4, 4]),
        (effect("dust", RAMP) + WIPE, [0, 0, 1, 2, 3, 4, 0, 0, 1, 2]),
        (effect("dust", 2) + WIPE, [2] * 6 + [0] * 4),
        (effect("dust", 2, 'fade_in = ["7d", "8d"]') + WIPE, [0] * 8 + [2] * 2),
        (effect("dust", RAMP) + WIPE.replace("6d", "12h"), [0, 0, 1, 2, 3, 4, 4, 4, 4, 4]),
        (effect("hot_pixels", 2) + WIPE, [2] * 10),
        (effect("hot_pixels", 2) + WIPE + 'resets = "hot pixels"', [2] * 6 + [0] * 4),
        (effect("hot_pixels", 2) + WIPE.replace("wipe", "swap"), [2] * 6 + [0] * 4),
        (effect("fog", 2) + WIPE.replace("wipe", "swap"), [2] * 10),
        (effect("dust", RAMP) + WIPE.replace("6d", "3d") + 'every = "3d"', [0, 0, 1] * 3 + [0]),
        (
            effect("fog", '{ curve = "steps", times = ["2d", "4d"], values = [3, 1] }'),
            [0, 0, 3, 3] + [1] * 6,
        ),
        (
            effect("fog", 4, 'fade_in = ["1d", "3d"]\nfade_out = ["5d", "9d"]'),
            [0, 0, 2, 4, 4, 4, 3, 2, 1, 0],
        ),
        (effect("fog", 4, 'fade_in = ["3d", "3d"]'), [0] * 3 + [4] * 7),
    ],
)
def test_curves_fades_and_events(tmp_path, text, expected):
    assert curve(tmp_path, text) == expected


def test_a_daily_cycle_keeps_to_the_clock_through_a_wipe(tmp_path):
    daily = '{ curve = "daily", low = 1, high = 3, peak = 06:00:00, width = "12h" }'
    hours = np.array([0, 3, 6, 9, 12, 18])
    for day in (0, 7):
        assert curve(tmp_path, effect("droplets", daily) + WIPE, day + hours / 24) == [
            1,
            2,
            3,
            2,
            1,
            1,
        ]


def test_a_walk_has_its_step_and_its_bounds_and_is_each_sensors_own(tmp_path):
    steps = np.diff(brownian(7, np.arange(5000.0)))
    assert (steps.mean(), steps.std()) == pytest.approx((0, 1), abs=0.04)
    assert abs(np.corrcoef(steps[1:], steps[:-1])[0, 1]) < 0.05
    for shared in (False, True):
        walk = f'{{ curve = "walk", from = 2, low = 1, high = 3, shared = {str(shared).lower()} }}'
        text = "sensors = 2\n" + effect("fog", walk)
        first, second = (curve(tmp_path, text, np.arange(0, 50, 0.01), n) for n in range(2))
        assert first[0] == 2
        assert 1 <= min(first) < 1.2 < 2.8 < max(first) <= 3
        assert np.abs(np.diff(first)).max() < 0.5
        assert (first == second) == shared


def test_vary_spreads_the_sensors(tmp_path):
    text = "sensors = 20\n" + effect("dust", 2, "vary = 0.5")
    levels = [curve(tmp_path, text, [1], sensor)[0] for sensor in range(20)]
    assert 1 <= min(levels) < 1.5 < 2.5 < max(levels) <= 3


@pytest.mark.parametrize(
    "content",
    [
        b"time,haze\n0,0\n2d,1.5\n4d,0.5\n",
        b"Haze\nhaze;time (h, UTC, local)\n0;0\n1.5;48h\n0.5;96h\n",
        "\ufeffLog\r\n\r\nTime;Haze;N\r\n0;0;\r\n48h;1,5;été\r\n3d;;\r\n96h;0,5;".encode(),
        "when\thaze\n2026/03/05 0:00\t.5\n2026-03-01T00:00\t0\n2026-03-03 00:00:00\t1.5".encode(
            "utf-16"
        ),
        b'sep=,\n"t", "haze"\n2026-03-01T00Z, 0\n2026-03-03T02+02, "1.5"\n2026-03-05T00Z,.5',
    ],
)
def test_measured_values_as_people_save_them(tmp_path, content):
    (tmp_path / "m.csv").write_bytes(content)
    assert curve(tmp_path, effect("fog", CSV), range(6)) == [0, 0.75, 1.5, 1, 0.5, 0.5]


def test_measured_values_are_scaled_and_a_wipe_takes_off_what_they_had_reached(tmp_path):
    (tmp_path / "m.csv").write_text("haze,hour\n100,0\n0,240\n")
    more = CSV.replace(" }", ', time = "hour", unit = "h", scale = [100, 0] }')
    assert curve(tmp_path, effect("dust", more) + WIPE, [0, 4, 6, 8]) == [0, 2, 0, 1]
    (tmp_path / "m.csv").write_text("time,haze\n0,0\n6d,4\n6d 1h,0\n7d,0\n9d,2")
    assert curve(tmp_path, effect("dust", CSV) + WIPE, [3, 6, 7, 8, 9]) == [2, 0, 0, 1, 2]


def test_dates_count_from_the_first_days_midnight_though_its_value_is_missing(tmp_path):
    (tmp_path / "m.csv").write_text("t,haze\n2026-01-01 18:00,\n2026-01-03 12:00,0\n2026-01-04,1")
    assert curve(tmp_path, effect("fog", CSV), [2.5, 2.75, 3]) == [0, 0.5, 1]


def test_what_lies_beyond_the_end_gets_a_warning(tmp_path, caplog):
    read(tmp_path, effect("dust", RAMP) + WIPE, HEAD.replace("10d", "12h"))
    assert "its dust begins" in caplog.text
    assert "the wipe at 6d" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time,hase\n0,1", "Did you mean 'hase'"),
        ("time,haze\n0,1\n12,2", "line 3: '12' is no time.*unit"),
        ("time,haze\n01/02/2026,1", "line 2: the date '01/02/2026' may be misread"),
        ("time,haze\n1h,1\n2026-01-02,1", "another kind of time"),
        ("time,haze\n1h,1,5", "more cells"),
        ("time;haze\n1h;1,234", "two ways"),
        ("time,haze\n1h,thick", "'thick' is no plain number"),
        ("time,haze\n1h,1\n60min,2", "another value"),
        ("time,haze\n1h,80", r"scale = \[A, B\]"),
        ("time,haze\n23:00,1\n00:00,2", "line 3: the clock goes back"),
        ("time,haze\n1767225600s,1", "begins after the scenario's end"),
        ("time,haze\n", "no value"),
        ("", "Unknown column"),
    ],
)
def test_a_fault_in_the_measurements_is_named(tmp_path, content, cause):
    (tmp_path / "m.csv").write_text(content)
    with pytest.raises(UsageError, match=rf"effects\[1\]\.severity: .*{cause}"):
        read(tmp_path, effect("fog", CSV))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sensor = 3", "Unknown key 'sensor'. Did you mean 'sensors'"),
        ("[[effect]]", "Did you mean 'effects'"),
        (effect("fog", 1) + effect("dusty", 1), r"effects\[2\]\.effect: .*Did you mean 'dust'"),
        (effect("fog", 1, "fadein = 1"), r"effects\[1\]: .*Did you mean 'fade_in'"),
        (effect("fog", 6), r"effects\[1\]\.severity.* from 0 to 5"),
        (effect("fog", "true"), "from 0 to 5"),
        (effect("fog", 1, "sensors = 2"), r"as in \[2\]"),
        (effect("fog", 1, 'window = "1d"'), "Move it above"),
        (effect("fog", 1, 'fade_in = "1d"'), "its start and its end"),
        (effect("fog", '{ curve = "walk", from = 4, high = 2 }'), "between"),
        (effect("fog", "nan"), "severity"),
        (effect("fog", RAMP.replace("ramp", "rmap")), "severity: .*Did you mean 'ramp'"),
        (effect("fog", RAMP.replace("start", "strat")), "severity: .*Did you mean 'start'"),
        (effect("fog", RAMP.replace('"5d"', "5")), r"severity\.end: give a time with its unit"),
        (effect("fog", RAMP.replace("5d", "1h")), "after its start"),
        (effect("fog", "{ to = 3 }"), "needs the key curve"),
        (
            effect("fog", '{ curve = "steps", times = ["1d"], values = [] }'),
            "1 times, but 0 values",
        ),
        (effect("fog", CSV), "cannot read .*m.csv"),
        ('[[effects]]\neffect = "fog"', r"effects\[1\]\.severity: it is missing"),
        ('sensors = ["gate"]\n' + effect("fog", 1, 'sensors = "gaet"'), "sensors: .*mean 'gate'"),
        ('sensors = ["a\\nb"]', "is no name"),
        ('sensors = ["a", "a"]', "twice"),
        ("sensors = 1001", "1 to 1000"),
        (WIPE.replace("wipe", "wiep"), r"events\[1\]\.event: .*Did you mean 'wipe'"),
        (WIPE + 'every = "1s"', "1,000 times"),
        ('order = "run"', "Did you mean 'runs'"),
        ('window = "1min"', "window: .*2,000"),
        ("size = [5000, 1]", "size"),
        ("version = 2", "version"),
        ('Duration = "1d"', "two spellings"),
        ("order = runs", "line 3"),
        ("a = " + "[" * 5000, "Cannot read"),
    ],
)
def test_a_mistake_is_named_with_its_key(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        read(tmp_path, text)
    assert "s.toml" in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_save_and_type_it(tmp_path, encoding):
    clean = read(tmp_path, 'sensors = ["café"]\nsize = [64, 48]\n' + effect("hot_pixels", 2))
    typed = 'Duration = "1 week 3 days"\nframe-rate = "24 per day"\nSensors = ["café"]\n'
    typed += 'size = "64x48"\n[effects]\neffect = "Hot Pixels"\nseverity = "2"'
    (tmp_path / "s.toml").write_bytes(typed.replace("\n", "\r\n").encode(encoding))
    assert read_plan(tmp_path / "s.toml", None) == clean


@pytest.mark.parametrize(
    ("rate", "interval"),
    [("5", 200), ('"0.5 fps"', 2000), ('"15/h"', 240_000), ('"1/4min"', 240_000)],
)
def test_frame_rates(tmp_path, rate, interval):
    assert read(tmp_path, f"frame_rate = {rate}", 'duration = "1d"\n').interval == interval


@given(days=st.integers(0, 9999), hours=st.integers(0, 23))
def test_a_time_that_we_show_can_be_typed(days, hours):
    assert parse_duration(show_duration(time := days * DAY + hours * HOUR)) == time
