"""What --reuse-memory spares the kernel."""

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
Adapter(ModelSettings(bundle="sample", reuse_memory=True))
print(faults() / first)
"""


def test_reused_memory_is_not_faulted_in_again(figure):
    share = float(subprocess.check_output([sys.executable, "-c", FAULTS]))
    figure("Page faults with --reuse-memory, % of those without", 100 * share, at_most=10)
