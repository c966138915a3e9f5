"""What is done for speed changes no answer that it should not. benchmarks/ has the timings."""

import threading

import numpy as np
import pytest
import torch

from harness import TINY
from stream_tta import Adapter, ModelSettings, UsageError
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.data import open_data
from stream_tta.images import fit
from stream_tta.methods.base import changeable_state
from stream_tta.methods.dplot import Dplot
from stream_tta.models.classifier import to_images
from stream_tta.snapshots.blobs import from_chunks, to_chunks

DATA = open_data("sample")


def adapter(**settings):
    return Adapter(ModelSettings(**{"bundle": TINY, "mode": "batch", "batch_size": 4} | settings))


def play(one, start, stop):
    return [p for n in range(start, stop) for p in one.feed(DATA.read(n), time=n)]


def source_bytes(bundle):
    return sum(one.nbytes for one in bundle.model.parameters())


def advance(sensor, factory, start, stop):
    frames = (Frame(str(n), n, n, DATA.read(n)) for n in range(start, stop))
    batches = [batch for one in frames for batch in factory.answer(sensor, one)]
    return [answer for batch in batches for answer in batch.answers]


def test_one_batch_in_n_is_learned_from_and_the_others_take_a_view_for_each_network(bundle):
    every, sparse = adapter(), adapter(adapt_every=3)
    assert play(sparse, 0, 4) == play(every, 0, 4)
    first, second = to_images(np.stack([fit(DATA.read(n), 8) for n in range(8)]), "cpu").split(4)
    (method := Dplot(bundle)).step(first)
    wanted = (method.student(second) + method.teacher(second.flip(3))) / 2
    skipped = play(sparse, 4, 12)
    assert [p.confidence for p in skipped[:4]] == wanted.softmax(1).amax(1).tolist()
    later = play(sparse, 12, 28)
    assert [p.confidence for p in later[:4]] == [p.confidence for p in play(every, 12, 16)]
    assert [p.model_version for p in (skipped + later)[::4]] == [1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    "protocol", [{}, {"window": 4}, {"mode": "live", "batch_size": 8, "method": "tent"}], ids=str
)
def test_adapt_every_thins_the_updates_and_survives_a_restore(eager, protocol, tmp_path):
    length = 72 if "mode" in protocol else 36
    every, first, second = (adapter(adapt_every=n, **protocol) for n in (1, 3, 3))
    play(first, 0, length // 2 + 5)
    first.save(tmp_path)
    second.restore(tmp_path)
    rest = play(first, length // 2 + 5, length)
    assert play(second, length // 2 + 5, length) == rest
    assert rest[-1].model_version == pytest.approx(
        play(every, 0, length)[-1].model_version / 3, abs=1
    )


@pytest.mark.parametrize("mode", ["batch", "live"])
@pytest.mark.parametrize("method", ["bn", "tent", "sar", "roid"])
def test_untrained_weights_are_kept_once_and_never_change(eager, method, mode, bundle):
    factory = SensorFactory(ModelSettings(bundle=TINY, method=method, mode=mode, batch_size=8))
    advance(sensor := factory.new("sensor-0"), factory, 0, 32)
    assert sensor.status.model_version > 0 or method == "bn"
    source, own = factory.bundle.model, changeable_state(factory.new_method())
    restored = factory.new("sensor-0", from_chunks(to_chunks(sensor.capture())))
    assert [name for name in own if "conv" in name] == []
    assert mode == "live" or restored.bytes_in_memory() < source_bytes(bundle) / 4
    torch.testing.assert_close(source.state_dict(), bundle.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_a_captured_state_outlasts_the_next_steps(eager, mode):
    factory = SensorFactory(ModelSettings(bundle=TINY, mode=mode, batch_size=4))
    advance(sensor := factory.new("cam"), factory, 0, 10)
    captured, wanted = sensor.capture(), list(to_chunks(sensor.capture()))
    advance(sensor, factory, 10, 24)
    assert list(to_chunks(captured)) == wanted != list(to_chunks(sensor.capture()))


@pytest.mark.parametrize("place", ["start", "step"])
def test_out_of_memory_names_the_setting(place, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(Dplot, place, exhausted)
    with pytest.raises(UsageError, match="Lower --batch-size"):
        play(adapter(), 0, 4)


def test_a_live_sensor_stores_only_what_differs_and_holds_nothing_for_training(eager, bundle):
    def sizes(method):
        factory = SensorFactory(
            ModelSettings(bundle=TINY, method=method, mode="live", batch_size=8)
        )
        advance(sensor := factory.new("cam"), factory, 0, 32)
        assert sensor.status.model_version > 0 or method == "bn"
        kernels = [
            t
            for name, t in sensor.capture().tensors.items()
            if name.startswith(("method", "check"))
        ]
        return sum(t.nbytes for t in kernels), sensor.bytes_in_memory()

    weights = source_bytes(bundle)
    (unlearned, least), (learned, held) = sizes("bn"), sizes("dplot")
    assert (unlearned, sizes("tent")[0] < weights / 10) == (0, True)
    # A student, a teacher, two moments and a checkpoint, and the moments of the selected blocks.
    assert 5.7 * weights > learned > 4.5 * weights > held - least + weights


def test_a_live_frame_registers_no_hook(eager, monkeypatch):
    play(sensor := adapter(mode="live", method="bn", engine="torch"), 0, 1)
    hooked, register = [], torch.nn.Module.register_forward_pre_hook
    monkeypatch.setattr(
        torch.nn.Module,
        "register_forward_pre_hook",
        lambda *given: hooked.append(threading.current_thread()) or register(*given),
    )
    play(sensor, 1, 45)
    assert hooked, "tracking does, once for a group of frames"
    assert threading.current_thread() not in hooked
