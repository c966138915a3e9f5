"""Moving a pipeline to another bundle, and back."""

import numpy as np
import pytest

from adapting import CLEAN, TRUTHS, adapter, corrupted, feed
from harness import TINY, cli
from in_memory import FRAMES, MemoryPipeline, factory, frame
from joining import results
from routes import check
from stream_tta import UsageError
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.memory import MemoryLog
from stream_tta.transport.records import Adoption, Command, Frame, Label
from stream_tta.transport.topics import ensure_topics
from stream_tta.worker.generation import Generation, SupersededError
from stream_tta.worker.loop import Worker
from stream_tta.worker.partition_task import Policy
from stream_tta.worker.past_frames import Known
from stream_tta.worker.settings_history import SettingsHistory

OLD = {"bundle": TINY, "method": "bn", "mode": "live"}
NEW = OLD | {"bundle": "sample"}
FOG = corrupted(CLEAN[:400], "fog")
FOGGY = [frame(pixels, str(n), 100 * n) for n, pixels in enumerate(FOG)]


def fingerprint(settings):
    return factory(**settings).settings.bundle


def test_a_sensor_goes_on_as_if_the_new_bundle_had_seen_its_latest_frames(no_pauses, tmp_path):
    (memory := MemoryPipeline(tmp_path)).play(*FOGGY[:50], **OLD)
    with pytest.raises(UsageError, match="--upgrade"):
        memory.play(**NEW)
    memory.play(*FOGGY[50:55], **NEW, upgrade=True, warm_frames=30, crash=True)
    memory.play(*FOGGY[55:60], **NEW)
    memory.lose_stores()  # so it is rebuilt from the log, with the warming
    memory.play(*FOGGY[60:65], **NEW)
    answers = memory.read("predictions")
    assert [one["bundle"] for one in answers] == [fingerprint(OLD)] * 50 + [fingerprint(NEW)] * 15
    warmed = feed(adapter(method="bn", batch_size=4), FOG[20:65], 20)
    assert [one["confidence"] for one in answers[50:]] == [p.confidence for p in warmed[30:]]
    assert [(one["event"], one["offset"]) for one in memory.read("events")] == [("upgraded", 50)]


def test_a_renamed_sensor_is_warmed_on_the_frames_of_its_former_name(no_pauses, tmp_path):
    memory = MemoryPipeline(tmp_path, partitions=2)
    memory.topics.append(Outgoing(Topic.FRAMES, b"old", one, 0) for one in FOGGY[:45])
    former = {"former_name": "old", "former_partition": 0, "former_offset": 45}
    memory.play(Adoption(**former, settings={}, chunks=["0"]).pack(), *FOGGY[45:50], **OLD)
    memory.play(*FOGGY[50:60], **NEW, upgrade=True, warm_frames=30)
    warmed = feed(adapter(method="bn", batch_size=4), FOG[20:60], 20)
    answers = memory.read("predictions")[5:]
    assert [one["confidence"] for one in answers] == [p.confidence for p in warmed[30:]]


def latest(memory, count):
    return [one["confidence"] for one in memory.read("predictions")[-count:]]


def after(first, last):
    """The new bundle's answers to ten frames, once it has seen those from the first on."""
    return [p.confidence for p in feed(adapter(method="bn", batch_size=4), FOG[first:last], first)][
        -10:
    ]


def adoption(name, offset, partition=0):
    former = {"former_name": name, "former_partition": partition, "former_offset": offset}
    return Adoption(**former, settings={}, chunks=["0"]).pack()


@pytest.mark.parametrize("action", ["reset", "retire", "rename"])
def test_a_command_that_comes_during_the_warming_stands(action, no_pauses, memory):
    memory.send(*FOGGY[20:45], key=b"old")
    memory.play(*FOGGY[100:130], **OLD)
    own, saved = factory(**NEW), memory.store.readable_manifests()[0]
    later = Generation(own.settings, [SettingsHistory(**saved.settings)], upgrade=True)
    stores, policy = memory.open_stores, Policy(warm_frames=30)
    with Worker(own, MemoryLog(memory.topics), stores, policy, generation=later) as worker:
        worker.warm(0, Known(list(saved.sensors), saved.offset))
        command = adoption("old", 25) if action == "rename" else Command(action=action).pack()
        memory.play(command, *FOGGY[45:50], **OLD)
        memory.send(*FOGGY[50:60])
        memory.catch_up(worker)
    assert latest(memory, 10) == after(20 if action == "rename" else 45, 60)
    models = memory.models()
    memory.lose_stores()
    memory.play(**NEW)
    assert memory.models() == models


def test_warming_learns_nothing_from_retried_or_refused_frames(no_pauses, memory):
    def once(number, shown):
        place = {"id": str(number), "time": 100 * number, "shape": [*FOG[0].shape]}
        return Frame(**place, image=FOG[shown].tobytes(), once=True).pack()

    again = [once(number, number + number % 2 * 100) for number in range(0, 50, 3)]
    frames = [once(number, number) for number in range(50)]
    frames.insert(5, Frame(id="40", image=b"broken", once=True).pack())
    memory.play(*frames, *again, **OLD)
    memory.play(*FOGGY[50:60], **NEW, upgrade=True, warm_frames=30)
    assert latest(memory, 10) == after(20, 60)


def test_a_quiet_sensor_is_found_behind_a_busy_one(no_pauses, memory):
    memory.send(*FOGGY[:50])
    memory.send(*FOGGY[:1] * 9000, key=b"busy", abort=True)
    memory.send(*FOGGY[:40], key=b"busy")
    memory.play(**OLD)
    memory.play(*FOGGY[50:60], **NEW, upgrade=True, warm_frames=30)
    assert latest(memory, 10) == after(20, 60)


def test_a_rename_from_another_bundle_makes_the_model_again(no_pauses, tmp_path):
    memory = MemoryPipeline(tmp_path, partitions=2)
    memory.topics.append(Outgoing(Topic.FRAMES, b"old", one, 0) for one in FOGGY[:50])
    memory.play(adoption("old", 50), *FOGGY[50:60], **NEW, warm_frames=30)
    assert (memory.events(), latest(memory, 10)) == (["rename"], after(20, 60))


def test_waiting_frames_and_a_pause_outlive_it_and_results_stay_apart(memory):
    memory.play(*FRAMES[:6], Command(action="freeze").pack())
    memory.play(*FRAMES[6:8], bundle="sample", upgrade=True)
    memory.play(*FRAMES[8:12], upgrade=True)
    answers = memory.read("predictions")
    assert [one["id"] for one in answers] == [f"{n:02}" for n in range(12)]
    assert [one["state"] for one in answers] == ["adapting"] * 4 + ["frozen"] * 8
    assert answers[4]["model_version"] == 0
    bundles = [(one["bundle"], one["answered"]) for one in results(memory.evaluated())["bundles"]]
    assert bundles == [(fingerprint(OLD), 8), (fingerprint(NEW), 4)]


def test_a_partition_only_moves_to_a_later_generation():
    old, new = (factory(**given).settings for given in (OLD, NEW))
    first, second = SettingsHistory(**dict(old)), SettingsHistory(**dict(new), generation=1)
    running, upgrading = Generation(old, [first]), Generation(new, [first], upgrade=True)
    joining, going_back = (Generation(one, [first, second], upgrade=True) for one in (new, old))
    assert [one.number for one in (running, upgrading, joining, going_back)] == [0, 1, 1, 2]
    assert (upgrading.upgrades(first), going_back.upgrades(second)) == (True, True)
    for worker, made in ((running, second), (upgrading, first.followed_by(old, 9, 2))):
        with pytest.raises(SupersededError):
            worker.upgrades(made)


def test_two_workers_are_replaced_under_load_and_rolled_back(pipeline, free_port):
    ensure_topics(pipeline.cluster, 6)
    sensors, sent = [f"cam-{n}".encode() for n in range(6)], 0

    def load_until(condition):
        """Frames keep coming meanwhile."""

        def step():
            nonlocal sent
            value, truth = frame(FOG[sent % 400], str(sent)), int(TRUTHS[sent % 400])
            pipeline.send(
                "labels", *[(s, Label(id=str(sent), truth=truth).pack()) for s in sensors]
            )
            pipeline.send("frames", *[(sensor, value) for sensor in sensors])
            sent += 1
            return condition()

        pipeline.wait(step, 240)

    def all_on(settings):
        saved = pipeline.latest_snapshots()
        return [one.settings["bundle"] for one in saved] == [fingerprint(settings)] * 6

    def start(settings, **more):
        worker = pipeline.start("worker", **settings, snapshot_interval=1, warm_frames=20, **more)
        load_until(lambda: "Holding partitions" in worker.log.read_text())
        return worker

    pipeline.start("evaluator")
    port = free_port()
    old = [start(OLD), start(OLD, metrics_port=port)]
    new = start(NEW, upgrade=True)
    pipeline.stop(old[0])
    load_until(lambda: "upgraded" in [one["event"] for one in pipeline.read("events")])
    new.kill()  # so the old one meets what has been upgraded
    load_until(lambda: "stands by" in old[1].log.read_text())
    assert (check(port, "healthz")[0], check(port, "readyz")[0]) == (200, 503)
    new = [start(NEW, upgrade=True), start(NEW)]
    load_until(lambda: all_on(NEW))
    load_until(lambda mark=sent: sent > mark + 3)
    start(OLD, upgrade=True)
    for worker in new:
        pipeline.stop(worker)
    load_until(lambda: all_on(OLD) and "going back" in old[1].log.read_text())

    status, answers = pipeline.wait_for_scored(6 * sent), pipeline.read("predictions")
    for sensor in sensors:
        own = [one for one in answers if one["sensor"] == sensor.decode()]
        assert [one["id"] for one in own] == list(map(str, range(sent)))
        changes = np.flatnonzero(np.diff([one["bundle"] == fingerprint(NEW) for one in own]))
        assert len(changes) == 2
    for row, name in zip(status["bundles"], (TINY, "sample"), strict=True):
        own = [one for one in answers if one["bundle"] == row["bundle"]]
        wrong = [one["label"] != TRUTHS[int(one["id"]) % 400] for one in own]
        assert (row["name"], row["error"]) == (name, pytest.approx(100 * np.mean(wrong)))
    assert "Error by bundle" in cli("status", **pipeline.servers).stdout
