"""Damaged input is read or cleanly refused. `make chaos` gives each reader two minutes."""

import os
import sys

import pytest

import fuzzing
import processes


@pytest.mark.parametrize("reader", fuzzing.READERS)
def test_a_reader_gives_nothing_but_clean_refusals(reader, full, tmp_path):
    command = [
        sys.executable,
        fuzzing.__file__,
        reader,
        120 * full,
        os.environ.get("CHAOS_SEED", 0),
    ]
    out, err = tmp_path / "out", tmp_path / "err"
    assert processes.start(command, out, err).wait(600) == 0, err.read_text()
    read, refused = map(int, out.read_text().split())
    print(f"{read:,} read, {refused:,} refused")
    assert min(read, refused) > 0
