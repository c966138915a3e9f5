from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from stream_tta.methods import METHODS
from stream_tta.methods.dplot import Dplot


@pytest.mark.parametrize("name", sorted(METHODS.keys() - {"source", "cotta"}))
def test_bf16_is_near_float32_and_keeps_a_float32_state(name, bundle, batches):
    exact, fast = (METHODS[name](replace(bundle, bf16=on), None, 0, 8) for on in (False, True))
    wanted, found = exact.step(batches[0]), fast.step(batches[0])
    assert 0 < (found - wanted).abs().max() < 0.1 * wanted.abs().max()
    assert torch.bfloat16 not in {t.dtype for t in (found, *fast.state_dict().values())}


@pytest.mark.full
def test_compiled_passes_give_the_same_steps_and_sensors_share_them(bundle64, batches, monkeypatch):
    """The graphs are traced as for a GPU, but not turned into code, which takes minutes."""
    real = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **how: real(f, backend="aot_eager", fullgraph=True, **how)
    )
    graphs, counted = torch._dynamo.utils.counters["stats"], []
    for _ in range(2):
        eager, fast = (Dplot(replace(bundle64, compile=on), None, 0, 8) for on in (False, True))
        for batch in (*batches[:2], batches[2][:3]):
            torch.testing.assert_close(fast.step(batch.double()), eager.step(batch.double()))
        torch.testing.assert_close(fast.state_dict(), eager.state_dict())
        counted.append(graphs["unique_graphs"])
    assert counted[0] == counted[1] > 0


def test_a_step_reads_no_value_back(bundle, batches):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            seen.append(operation)
            return operation(*args, **kwargs or {})

    seen, method = [], Dplot(bundle)
    with Watch():
        method.step(batches[0])
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert len(seen) > 100
    assert [operation for operation in seen if waits & set(operation.tags)] == []
