import json

from in_memory import factory
from stream_tta.worker.settings_history import SettingsHistory, read_note, write_note
from stream_tta.worker.staleness import Skips


def test_a_retuning_stored_without_adapt_every_means_every_batch():
    stored = {"bundle": "b", "method": "m", "mode": "batch", "batch_size": 4, "frozen": True}
    retuned = [[8, [False, False, True, 0, 2]]]
    text = json.dumps(stored | {"adapt_every": 5, "retuned": retuned})
    tunings = map(SettingsHistory.model_validate_json(text).tuning_at, (7, 8))
    assert [(one.adapt_every, one.frozen) for one in tunings] == [(1, False), (5, True)]


def test_a_commits_note_fits_kafka_however_many_sensors_wait():
    history = SettingsHistory(**dict(factory().settings))
    commit = write_note(history, 5000, {f"cam{n:03}": n for n in range(1000)}, Skips())
    assert len(commit.note) <= 4096
    note = read_note(commit, None)
    assert [note.first_waiting(name, 5000) for name in ("cam007", "cam999")] == [7, None]
