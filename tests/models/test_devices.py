"""GPUs that are listed but cannot be used, and what is asked of one that can."""

import pytest
import torch

from pretend_gpu import pretend_gpu
from stream_tta import UsageError
from stream_tta.models.devices import select_device

FAULTS = {
    "too old or too new": RuntimeError("CUDA error: no kernel image is available for execution"),
    "driver": RuntimeError("The NVIDIA driver on your system is too old (found version 11040)."),
    "full": torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB."),
    "busy": RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
    "nvidia-smi": RuntimeError("CUDA unknown error"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_auto_takes_the_cpu_and_cuda_names_the_cause(cause, caplog):
    with pretend_gpu(FAULTS[cause]) as gpu:
        assert (select_device("auto").type, gpu.asked) == ("cpu", {})
        with pytest.raises(UsageError, match=f"{cause}.*--device cpu"):
            select_device("cuda")
    assert "Computing on the CPU" in caplog.text
    assert cause in caplog.text


def test_a_sound_gpu_is_taken_and_asked_to_repeat_itself_in_tf32():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    cudnn.allow_tf32 = matmul.allow_tf32 = False
    with pretend_gpu() as gpu:
        assert select_device("auto").type == "cuda"
    fused = dict.fromkeys(("flash", "mem_efficient", "cudnn"), (False,))
    assert gpu.asked == {"determinism": (True, ("warn_only", True)), **fused}
    assert (cudnn.allow_tf32, matmul.allow_tf32, cudnn.deterministic) == (True, True, True)
