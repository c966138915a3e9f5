"""A limit on a file's size fails a write as a full disk does."""

import sys

import pytest

import processes
from harness import TINY
from stream_tta import RunSettings, run
from stream_tta.errors import StoreError
from stream_tta.snapshots.directory_store import DirectoryStore

LIMITED = """
import resource, sys
from stream_tta.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
main()
"""
RUN = ["run", "--bundle", TINY, "--data", "sample", "--per-segment", "4"]


@pytest.mark.parametrize(
    ("words", "room"),
    [(["prepare", "--model", "sample"], 10**4), (RUN, 2000), (RUN, 10**5), (RUN, 10**6)],
)
def test_it_is_named_in_a_line_and_leaves_no_output(words, room, tmp_path):
    (program := tmp_path / "limited.py").write_text(LIMITED)
    command, log = [sys.executable, program, room, *words, "--out", "out"], tmp_path / "log"
    assert processes.start(command, log, log, tmp_path).wait(90) == 1
    assert "Traceback" not in log.read_text()
    assert log.read_text().splitlines()[-1].startswith("Error: ")
    assert "File too large" in log.read_text()
    assert not list(tmp_path.glob("out/[!.]*"))


def test_a_run_whose_final_snapshot_cannot_be_written_fails(tmp_path, monkeypatch):
    def refuse(*_):
        raise StoreError("No space left on device")

    monkeypatch.setattr(DirectoryStore, "_put_chunk", refuse)
    with pytest.raises(StoreError, match="final snapshot"):
        run(RunSettings(bundle=TINY, data="sample", per_segment=1, out=tmp_path))
    assert not (tmp_path / "results.json").exists()
