"""What a worker resumes from, when its snapshots, its settings or the log have changed."""

from dataclasses import replace

import pytest

import in_memory
from harness import answers
from in_memory import FRAMES, NOISE, factory
from pictures import encoded
from stream_tta import UsageError
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.feeds.store import StreamEntry
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.transport.log import Commit, Receipt, Topic
from stream_tta.transport.records import BadRecordError, Command, Flush


@pytest.mark.parametrize("part", ["chunk", "manifest"])
def test_a_corrupt_snapshot_falls_back_to_the_one_before(memory, expected, part):
    memory.play(*FRAMES[:6])
    memory.play(*FRAMES[6:14])
    memory.spoil_newest(part)
    memory.topics.delete_before(Topic.FRAMES, 0, 6)
    memory.play(*FRAMES[14:])
    assert answers(memory.read("predictions")) == answers(memory.streamed()) == expected
    assert memory.events() == ["snapshot_corrupt"]


@pytest.mark.parametrize("stores_kept", [True, False])
def test_other_settings_are_refused_and_starting_afresh_loses_no_frame(
    memory, expected, stores_kept
):
    memory.play(*FRAMES[:5])
    memory.play(*FRAMES[5:11], crash=True)
    if not stores_kept:
        memory.lose_stores()
    other = {"method": "tent", "batch_size": 2}
    with pytest.raises(
        UsageError, match=r"--method dplot \(not tent\) and --batch-size 4.*--start-afresh"
    ):
        memory.play(*FRAMES[11:], **other)
    memory.play(**other, start_afresh=True)
    predictions = memory.read("predictions")
    assert [p["id"] for p in predictions] == [row[0] for row in expected]
    assert [p["model_version"] for p in predictions[7:11]] == [1, 0, 0, 1]
    assert memory.events() == ["started_afresh"]
    assert memory.store.readable_manifests()[0].settings["method"] == "tent"


def test_a_replay_runs_under_the_old_settings_and_the_new_are_saved_first(memory, expected):
    memory.play(*FRAMES[:8], crash=True)
    memory.lose_streamed()
    memory.play(*FRAMES[8:12], frozen=False)
    frozen = [str(entry["frozen_label"]) for entry in memory.streamed()]
    assert frozen == [row[4] for row in expected[:8]] + ["None"] * 4
    kept = [(m.offset, m.settings["frozen"]) for m in memory.store.readable_manifests()]
    assert kept == [(12, False), (8, False), (0, True)]


@pytest.mark.parametrize(("earliest", "gone"), [(11, []), (17, ["16"]), (18, ["16", "17"])])
def test_records_lost_to_retention_are_counted_and_nothing_is_answered_twice(
    memory, expected, earliest, gone
):
    memory.play(*FRAMES[:6])
    memory.play(*FRAMES[6:18], crash=True)
    memory.topics.delete_before(Topic.FRAMES, 0, earliest)
    memory.play(*FRAMES[18:])
    memory.play(Flush().pack())
    (event,) = memory.read("events")
    assert (event["event"], f"{earliest - 6} offsets" in event["message"]) == ("records_lost", True)
    predictions = memory.read("predictions")
    assert [p["id"] for p in predictions] == [row[0] for row in expected if row[0] not in gone]
    assert [p["model_version"] for p in predictions[::4]] == [0, 1, 2, 3, 1, 2]


def test_a_fresh_start_is_rebuilt_from_the_log_as_it_happened(memory):
    memory.play(*FRAMES[:7])
    memory.play(*FRAMES[7:20], batch_size=5, start_afresh=True)
    models = memory.models()
    memory.lose_stores()
    memory.play(batch_size=5)
    assert memory.models() == models != {}


@pytest.mark.parametrize("left", ["nothing", "the first snapshot"])
def test_a_rebuild_repeats_each_interval_under_its_own_tuning(memory, left):
    memory.play(*FRAMES[:8], crash=True)
    memory.play(*FRAMES[8:16], learning_rate_scale=3)
    models, store = memory.models(), memory.store
    if left == "nothing":
        memory.lose_stores()
    else:
        store.claim()
        assert store.keep_only(0).settings["learning_rate_scale"] == 1
    memory.play(learning_rate_scale=3)
    assert (memory.offsets()[0], memory.models()) == (16, models)


def test_a_retuning_that_cannot_be_saved_holds_the_partition_back(memory, expected, fail):
    memory.play(*FRAMES[:8])
    failures = fail(type(memory.store), "write_blob", "before", times=10**6)
    memory.send(*FRAMES[8:])
    with memory.worker(frozen=False) as worker:
        memory.until(worker, lambda: failures.count >= 3)
        assert len(memory.read("predictions")) == 8
        failures.left = 0
        memory.catch_up(worker)
    unfrozen = [(*row[:4], "None") for row in expected[8:]]
    assert answers(memory.read("predictions")) == expected[:8] + unfrozen


def test_a_snapshot_ahead_of_the_log_is_reported(memory, expected):
    store, feeds = memory.open_stores(0)
    store.claim()
    store.publish(SnapshotManifest(offset=99, settings={}))
    feeds.append([StreamEntry(98, 1, {"id": "stale"})])
    with pytest.raises(UsageError, match="offset 99, ahead of Kafka's 0"):
        memory.play(*FRAMES)
    memory.play(start_afresh=True)
    assert answers(memory.streamed()) == expected


@pytest.mark.parametrize(("crash", "events"), [(False, []), (True, ["rounding_changed"])])
@pytest.mark.parametrize("change", [{"precision": "bf16"}, {"threads": 2}], ids=str)
def test_a_replay_that_rounds_otherwise_is_reported(memory, change, crash, events):
    memory.play(*FRAMES[:4], crash=crash)
    memory.play(**change)
    assert memory.events() == events


@pytest.mark.parametrize("fact", [{"torch": "2.11.0"}, {"device": "cuda:1"}], ids=str)
def test_so_is_one_on_another_machine(memory, monkeypatch, fact):
    with monkeypatch.context() as patch:
        describe = SensorFactory.describe
        patch.setattr(SensorFactory, "describe", lambda factory: describe(factory) | fact)
        memory.play(*FRAMES[:4], crash=True)
    memory.play()
    (event,) = memory.read("events")
    assert event["event"] == "rounding_changed"
    assert next(iter(fact)) in event["message"]


@pytest.mark.parametrize("refused", ["then", "now"])
@pytest.mark.parametrize("count", range(5, 9))
def test_a_replay_that_reads_a_record_otherwise_loses_and_repeats_nothing(
    memory, monkeypatch, refused, count
):
    def refuse(*_, **__):
        raise BadRecordError("bad image")

    values = [encoded(NOISE[0], "BMP"), *FRAMES[:count]]
    for turn, given in (("then", values), ("now", [*FRAMES[count:], Flush().pack()])):
        with monkeypatch.context() as patch:
            if turn == refused:
                patch.setattr("stream_tta.transport.frames.decode", refuse)
            memory.play(*given, crash=turn == "then")
    ids = [p["id"] for p in memory.read("predictions")]
    assert ids == ["0@0"] * (refused == "now") + [f"{n:02}" for n in range(24)]


@pytest.mark.parametrize(("files", "events"), [(False, []), (True, ["answers_changed"])])
def test_a_replay_of_files_that_were_decoded_otherwise_is_reported(
    memory, monkeypatch, files, events
):
    with monkeypatch.context() as patch:  # as a stored snapshot may be
        patch.setattr(SensorFactory, "describe_workings", lambda _: {"bit_depth": None})
        memory.play(*(map(encoded, NOISE[:6]) if files else FRAMES[:6]), crash=True)
    memory.play()
    memory.play()
    assert memory.events() == events


@pytest.mark.parametrize("ending", ["stopped", "killed", "killed, and Redis lost"])
@pytest.mark.parametrize("left", [{}, {0: Commit(0)}], ids=["forgotten", "zero"])
def test_forgotten_offsets_lose_no_model_and_repeat_no_answer(memory, expected, ending, left):
    memory.play(*FRAMES[:6])
    memory.play(*FRAMES[6:15], crash=ending != "stopped")
    if "lost" in ending:
        memory.lose_stores()
    memory.topics.commits = dict(left)
    memory.play(*FRAMES[15:])
    assert answers(memory.read("predictions")) == expected
    assert memory.events() == ["offsets_restored"]


@pytest.mark.parametrize("frames_too", [False, True])
def test_nor_when_retention_has_deleted_the_answers(memory, frames_too):
    memory.play(*FRAMES[:6])
    memory.send(*FRAMES[6:15])
    with memory.worker(crash=True) as worker:
        memory.until(worker, lambda: len(memory.streamed()) == 12)
    memory.topics.commits, memory.topics.receipts = {}, {0: Receipt()}
    memory.topics.delete_before(Topic.FRAMES, 0, 12 * frames_too)
    memory.play(*FRAMES[15:])
    assert [p["id"] for p in memory.read("predictions")] == [f"{n:02}" for n in range(24)]


def test_a_replay_after_a_fresh_start_with_a_smaller_batch_makes_the_same_steps(memory):
    memory.play(*FRAMES[:7], batch_size=8)
    memory.play(batch_size=3, start_afresh=True)
    memory.play(FRAMES[7], batch_size=3, crash=True)
    memory.play(FRAMES[8], batch_size=3)
    assert [p["model_version"] for p in memory.read("predictions")[::3]] == [0, 1, 2]


def test_a_replay_of_a_softmax_that_the_first_release_took_for_logits_is_reported(
    memory, monkeypatch
):
    memory.play(*FRAMES[:6], crash=True)
    monkeypatch.setattr(factory().bundle.model, "undoes_activation", True)
    memory.play()
    assert memory.events() == ["answers_changed"]


def test_a_snapshot_of_another_topic_of_that_name_is_still_refused(memory):
    memory.play(*FRAMES[:6])
    memory.topics.commits, memory.topics.id = {}, "made again"
    with pytest.raises(UsageError, match="offset 6, ahead of Kafka's 0"):
        memory.play(*FRAMES[6:])


@pytest.mark.parametrize("answered_since", [False, True])
def test_the_first_releases_snapshot_resumes_unless_an_output_is_newer(
    memory, expected, answered_since
):
    memory.play(*FRAMES[:6])
    store = memory.store
    store.claim()
    store.publish(newest := store.readable_manifests()[0].model_copy(update={"origin": None}))
    memory.topics.commits = {}
    memory.topics.receipts = {0: Receipt(int(1000 * newest.created) + 1000 * answered_since)}
    if answered_since:
        with pytest.raises(UsageError, match="ahead of Kafka's 0"):
            memory.play(*FRAMES[6:])
    else:
        memory.play(*FRAMES[6:])
        assert answers(memory.read("predictions")) == expected


def test_snapshots_that_vanish_while_they_are_read_are_not_called_corrupt(
    memory, expected, monkeypatch
):
    def read_blob(store, blob):
        monkeypatch.setattr(type(store), "read_blob", real)
        memory.lose_stores()
        return real(store, blob)

    memory.play(*FRAMES[:6])
    real = type(memory.store).read_blob
    monkeypatch.setattr(type(memory.store), "read_blob", read_blob)
    memory.play(*FRAMES[6:])
    assert (answers(memory.read("predictions")), memory.events()) == (expected, [])


@pytest.mark.parametrize(("crash", "events"), [(False, []), (True, ["answers_changed"])])
def test_a_replay_of_an_earlier_live_modes_answers_is_reported(memory, monkeypatch, crash, events):
    with monkeypatch.context() as patch:
        patch.setattr(in_memory, "LEARN_AT_ONCE", replace(in_memory.LEARN_AT_ONCE, tails=9))
        memory.play(*FRAMES[:4], mode="live", seed=915, crash=crash)  # a factory of its own
    memory.play(*FRAMES[4:6], mode="live")
    memory.play(mode="live")
    assert (memory.events(), len(memory.read("predictions"))) == (events, 6)


def test_commands_take_effect_in_order_with_the_frames_and_once(memory):
    freeze, rollback, resume, reset = (
        Command(action=action).pack() for action in ("freeze", "rollback", "resume", "reset")
    )
    memory.play(*FRAMES[:4], freeze, *FRAMES[4:8], rollback, resume, *FRAMES[8:12], reset)
    memory.lose_stores()  # so the second worker has to replay it all
    memory.play(*FRAMES[12:16])
    seen = [(p["state"], p["model_version"]) for p in memory.read("predictions")[::4]]
    assert seen == [("adapting", 0), ("frozen", 1), ("adapting", 2), ("adapting", 4)]
    assert (memory.events(), len(memory.streamed())) == (
        ["freeze", "rollback", "resume", "reset"],
        16,
    )

    memory.play(freeze)
    memory.play(*FRAMES[16:20], method="tent", start_afresh=True)
    assert [p["state"] for p in memory.read("predictions")[16:]] == ["frozen"] * 4
