"""A scenario ten times longer starts as fast, and takes the same memory."""

import subprocess
import sys

from harness import ROOT

RUN = """
import sys, time
from stream_tta import RunSettings, run
began, first = time.monotonic(), []
_, path, out = sys.argv
settings = RunSettings(bundle="sample", data="sample", method="bn", scenario=path, out=out)
results = run(settings, lambda _: first.append(time.monotonic() - began))
peak = next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)
print(results["frames"], first[0], int(peak) / 1000)
"""


def test_ten_times_longer(tmp_path, figure):
    text, figures = (ROOT / "producers/scenarios/lens-fouling.toml").read_text(), []
    for days in (14, 140):
        (path := tmp_path / f"{days}.toml").write_text(text.replace('"14d"', f'"{days}d"'))
        output = subprocess.check_output([sys.executable, "-c", RUN, path, tmp_path / "out"])
        figures.append([float(word) for word in output.split()])
    (frames, start, peak), (more, later, higher) = figures
    assert more == 10 * frames
    figure("A scenario ten times longer: later start, s", later - start, at_most=0.5)
    figure("  and its peak memory, as a multiple", higher / peak, at_most=1.05)
