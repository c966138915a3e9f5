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


def test_ten_times_longer(tmp_path):
    text, figures = (ROOT / "producers/scenarios/lens-fouling.toml").read_text(), []
    for days in (14, 140):
        (path := tmp_path / f"{days}.toml").write_text(text.replace('"14d"', f'"{days}d"'))
        output = subprocess.check_output([sys.executable, "-c", RUN, path, tmp_path / "out"])
        figures.append([float(word) for word in output.split()])
        print("{:.0f} frames: the first after {:.2f} s, and at most {:.0f} MB".format(*figures[-1]))
    (frames, start, peak), (more, later, higher) = figures
    assert more == 10 * frames
    assert later < start + 0.5
    assert higher < 1.05 * peak
