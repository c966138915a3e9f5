"""What keeping freed memory spares the kernel, and what it costs."""

import subprocess
import sys

FAULTS = """
import resource, torch
from stream_tta import Adapter, ModelSettings
def faults():
    for _ in range(12):
        before = resource.getrusage(0).ru_minflt
        torch.ones(2**24)
    return resource.getrusage(0).ru_minflt - before
first = faults()
Adapter(ModelSettings(bundle="sample", mode="batch", reuse_memory=True))
print(faults() / first)
"""
ADAPTERS = """
import resource
from stream_tta import Adapter, ModelSettings, corrupt
from stream_tta.data import open_clean_data
data = open_clean_data("sample")
fogged = [corrupt(data.read(n)[None], "fog", 5, [[n]])[0] for n in range(1000)]
for made in range(1, 13):
    adapter = Adapter(ModelSettings(bundle="sample"))
    assert any(adapter.feed(frame)[0].model_version for frame in fogged)
    if made in (4, 12):
        print(resource.getrusage(0).ru_maxrss)
"""


def test_reused_memory_is_not_faulted_in_again(figure):
    share = float(subprocess.check_output([sys.executable, "-c", FAULTS]))
    figure("Page faults with --reuse-memory, % of those without", 100 * share, at_most=10)


def test_freed_memory_is_not_kept_for_each_adapter(figure):
    first, last = map(int, subprocess.check_output([sys.executable, "-c", ADAPTERS]).split())
    figure("Peak memory after 12 live Adapters, % of that after 4", 100 * last / first, at_most=130)
