"""Which mode is taken where none is asked for."""

import pytest

import own_networks
from adapting import CLEAN, corrupted, feed
from harness import TINY
from in_memory import FRAMES
from stream_tta import Adapter, CompareSettings, ModelSettings, RunSettings, WorkerSettings
from stream_tta.commands.demo import DemoSettings
from stream_tta.preparation import in_memory, rates, stages
from stream_tta.scenarios.catalogue import SCENARIOS
from stream_tta.settings.stream import BENCHMARKS


@pytest.mark.parametrize(
    ("kind", "given", "mode"),
    [
        (ModelSettings, {}, "live"),
        (ModelSettings, {"compile": "false"}, "live"),
        (ModelSettings, {"compile": True}, "batch"),
        (WorkerSettings, {"name": "yard"}, "live"),
        (WorkerSettings, {"name": "yard", "window": 8}, "batch"),
        (DemoSettings, {}, "batch"),
        (RunSettings, {"out": "o", "footage": "photos"}, "live"),
        (RunSettings, {"out": "o", "data": "sample", "scenario": "fouling.toml"}, "live"),
        (RunSettings, {"out": "o", "data": "sample", "scenario": "gradual"}, "batch"),
        (CompareSettings, {"out": "o", "data": "sample", "methods": "bn"}, "batch"),
    ],
)
def test_only_the_papers_protocols_are_in_batches(kind, given, mode):
    settings = kind(bundle="sample", **given)
    assert (settings.mode, settings.class_prior) == (mode, False)
    assert set(BENCHMARKS) == set(SCENARIOS)


def test_a_saved_state_keeps_its_mode(tmp_path):
    first = Adapter(ModelSettings(bundle=TINY, mode="batch", batch_size=4))
    feed(first, CLEAN[:6])
    first.save(tmp_path)
    (second := Adapter(ModelSettings(bundle=TINY, batch_size=4))).restore(tmp_path)
    assert feed(second, CLEAN[6:13], 6) == feed(first, CLEAN[6:13], 6)


def test_a_modules_state_opens_however_its_trial_has_ended(tmp_path, monkeypatch):
    def prepared(lowering, weight):
        trial = rates.Trial(32, 10, 10, lowering, 0, weight, 10)
        monkeypatch.setattr(rates, "try_default_method", lambda *_: trial)
        return Adapter.from_model(network, 32, source=list(CLEAN[:40]), engine="torch")

    network = own_networks.plain()
    prepared(0.1, 0.25).save(tmp_path)
    prepared(1, 0).restore(tmp_path)
    prepared(1, 0).save(tmp_path)
    (model := prepared(0, 0.5)).restore(tmp_path)
    assert len(feed(model, CLEAN[:2])) == 2


def test_a_modules_state_from_before_its_statistics_were_measured_goes_on_as_then(
    tmp_path, monkeypatch, eager
):
    def prepared():
        source = list(CLEAN[:40])
        return Adapter.from_model(network, 32, source=source, method="bn", engine="torch")

    network, images = own_networks.plain(), corrupted(CLEAN[:50], "contrast")
    with monkeypatch.context() as earlier:
        earlier.setattr(stages, "rebase", lambda *_: None)
        earlier.setattr(in_memory, "_stored_norms", lambda _: {})
        feed(then := prepared(), images[:30])
    then.save(tmp_path)
    for _ in range(2):
        (now := prepared()).restore(tmp_path)
        now.save(tmp_path)
    assert feed(now, images[30:40], 30) == feed(then, images[30:40], 30)


def answer(line, start, stop, answered, **given):
    line.send("frames", *((b"cam", value) for value in FRAMES[start:stop]))
    with line.working(bundle=TINY, batch_size=4, **given) as wait:
        wait(lambda: len(line.read("predictions")) == answered)
    return [one["level"] is not None for one in line.read("predictions")]


def test_a_new_pipeline_answers_its_first_frame(line):
    assert answer(line, 0, 1, 1, mode=None) == [True]


def test_a_pipeline_keeps_its_mode_even_without_redis_until_it_is_upgraded(line):
    answer(line, 0, 4, 4, mode="batch")
    answer(line, 4, 8, 8, mode=None)
    line.redis.flushdb()
    assert answer(line, 8, 12, 12, mode=None) == [False] * 12
    assert answer(line, 12, 13, 13, mode="live", upgrade=True)[12]
    assert answer(line, 13, 14, 14, mode=None)[13]
