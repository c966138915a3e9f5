import pytest

from stream_tta import ProduceSettings, UsageError, WorkerSettings

REQUIRED = {"bundle": "sample", "name": "x"}


def test_flags_win_over_variables_and_those_over_the_file(tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text(
        'seed = 1\nbatch-size = 1\nmethod = "bn"\nper_segment = 9\nname = 7'
    )
    monkeypatch.setenv("STREAM_TTA_CONFIG", str(tmp_path / "s.toml"))
    monkeypatch.setenv("STREAM_TTA_SEED", "2")
    monkeypatch.setenv("STREAM_TTA_BATCH_SIZE", "2")
    settings = WorkerSettings(bundle="sample", seed=3)
    assert (settings.seed, settings.batch_size, settings.method, settings.name) == (3, 2, "bn", "7")
    assert ProduceSettings(data="sample").per_segment == 9


def test_a_file_from_notepad(tmp_path):
    (tmp_path / "s.toml").write_bytes(b'\xef\xbb\xbfSeed = "4"\r\nfrozen = false\r\n')
    settings = WorkerSettings(**REQUIRED, config=tmp_path / "s.toml")
    assert (settings.seed, settings.frozen) == (4, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"batchsize = 1", "Did you mean 'batch_size'"),
        (b"seed = 1\nmethod = bn", "line 2"),
        (b"[worker]\nseed = 1", "top level"),
        (b"batch_size = 1\nbatch-size = 2", "twice"),
        ("seed = 1".encode("utf-16"), "UTF-8"),
        (b"seed = " + b"[" * 5000, "Cannot read"),
        (b"#" * 2**21, "over 1 MiB"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "s.toml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        WorkerSettings(**REQUIRED, config=tmp_path / "s.toml")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"batch_size": 0}, "--batch-size 0: it should be greater"),
        ({"snapshot_interval": "nan"}, "--snapshot-interval"),
        ({"kafka": "localhost"}, "HOST:PORT"),
        ({"kafka": "me:hunter2@host:1"}, "use --kafka: give HOST:PORT"),
        ({"ssl_keyfile": "key.pem"}, "--ssl-certfile too"),
        ({"name": "a}b"}, "--name"),
        ({"mode": "x"}, "'batch'"),
        ({"metod": "bn"}, "Did you mean 'method'"),
    ],
)
def test_a_bad_value_is_named(given, message):
    with pytest.raises(UsageError, match=message):
        WorkerSettings(**REQUIRED | given)


def test_a_password_stays_out_of_the_settings_text():
    assert "hunter2" not in repr(WorkerSettings(**REQUIRED, redis="redis://:hunter2@127.0.0.1"))
