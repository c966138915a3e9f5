"""What a worker resumes from, when its snapshots, its settings or the log have changed."""

import pytest

from harness import answers
from in_memory import FRAMES
from stream_tta import UsageError
from stream_tta.adaptation.modes import REVISIONS
from stream_tta.feeds.store import StreamEntry
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.transport.log import Topic
from stream_tta.transport.records import Command, Flush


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
def test_a_replay_in_another_precision_is_reported(memory, crash, events):
    memory.play(*FRAMES[:4], crash=crash)
    memory.play(precision="bf16")
    assert memory.events() == events


@pytest.mark.parametrize(("crash", "events"), [(False, []), (True, ["answers_changed"])])
def test_a_replay_of_an_earlier_live_modes_answers_is_reported(memory, monkeypatch, crash, events):
    with monkeypatch.context() as patch:
        patch.setitem(REVISIONS, "live", 1)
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
