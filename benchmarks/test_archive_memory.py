"""A replay's peak memory, on a small archive and on one many times larger."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from stream_tta.corruptions import BENCHMARK
from stream_tta.data.labels import wordnet_ids

REPLAY = """
import sys
from stream_tta import ProduceSettings
from stream_tta.scenarios.stream import Stream
frames = sum(map(len, Stream(ProduceSettings(name="x", data=sys.argv[1])).play()))
print(frames, *(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def cifar_c(folder, images):
    np.save(folder / "labels.npy", np.zeros(5 * images, np.uint8))
    for name in BENCHMARK:  # sparse files, which take no space but are read like any other
        np.lib.format.open_memmap(folder / f"{name}.npy", "w+", np.uint8, (5 * images, 32, 32, 3))


def imagenet_c(folder, images):
    Image.new("RGB", (224, 224), "teal").save(content := io.BytesIO(), "JPEG")
    first = folder / BENCHMARK[0]
    for number in range(images):
        path = first / "5" / list(wordnet_ids())[number % 1000] / f"{number}.JPEG"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.getvalue())
    for name in BENCHMARK[1:]:
        (folder / name).symlink_to(first)


@pytest.mark.parametrize(("make", "sizes"), [(cifar_c, (100, 10_000)), (imagenet_c, (50, 2000))])
def test_memory_does_not_grow_with_the_archive(make, sizes, tmp_path, figure):
    peaks = []
    for images in sizes:
        (folder := tmp_path / str(images)).mkdir()
        make(folder, images)
        frames, peak = subprocess.check_output([sys.executable, "-c", REPLAY, folder]).split()
        assert int(frames) == 15 * images
        peaks.append(int(peak) / 1000)
    what = f"{make.__name__}, from {sizes[0]} images a segment to {sizes[1]:,}: more MB"
    figure(what, peaks[1] - peaks[0], at_most=50)
