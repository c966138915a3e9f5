"""A stream ten times longer starts as fast, and takes the same memory."""

import json
import subprocess
import sys

import numpy as np

from adapting import CLEAN
from filming import write_video
from harness import ROOT

RUN = """
import json, sys, time
from stream_tta import RunSettings, run
began, first = time.monotonic(), []
_, given, out = sys.argv
settings = RunSettings(bundle="sample", method="bn", out=out, **json.loads(given))
results = run(settings, lambda _: first.append(time.monotonic() - began))
peak = next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)
print(results["answered"], first[0], int(peak) / 1000)
"""


def measured(out, **given):
    """Frames, seconds until the first results, and peak memory."""
    output = subprocess.check_output([sys.executable, "-c", RUN, json.dumps(given), out])
    return [float(word) for word in output.split()]


def compare(what, figures, figure):
    (frames, start, peak), (more, later, higher) = figures
    assert more == 10 * frames
    figure(f"{what} ten times longer: later start, s", later - start, at_most=0.5)
    figure(f"  and its peak memory, as a multiple of {peak:.0f} MB", higher / peak, at_most=1.05)


def test_a_scenario_ten_times_longer(tmp_path, figure):
    text, figures = (ROOT / "producers/scenarios/lens-fouling.toml").read_text(), []
    for days in (14, 140):
        (path := tmp_path / f"{days}.toml").write_text(text.replace('"14d"', f'"{days}d"'))
        figures.append(measured(tmp_path / "out", data="sample", scenario=str(path)))
    compare("A scenario", figures, figure)


def test_footage_ten_times_longer(tmp_path, figure):
    frames, figures = list(np.kron(CLEAN[:1000], np.ones((8, 8, 1), np.uint8))), []
    for times in (1, 10):
        path = write_video(tmp_path / f"{times}.mp4", frames * times)
        figures.append(measured(tmp_path / "out", footage=str(path)))
    compare("Footage", figures, figure)
