import hashlib
import random

import pytest

from stream_tta import UsageError
from stream_tta.downloads import Remote, fetch

CONTENT = random.Random(0).randbytes(2**20)


@pytest.fixture
def remote(web):
    web.files["big.tar"] = CONTENT
    return Remote(f"{web.url}big.tar", f"md5:{hashlib.md5(CONTENT).hexdigest()}")


def test_a_download_that_is_cut_again_and_again_goes_on_by_itself(web, remote, tmp_path):
    web.most = 2**18
    assert fetch(remote, tmp_path / "big.tar").read_bytes() == CONTENT
    assert web.sent < len(CONTENT) + 100


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_one_that_gets_no_further_goes_on_at_the_next_try(web, remote, takes_ranges, tmp_path):
    web.cut_at, web.takes_ranges = 2**19, takes_ranges
    with pytest.raises(UsageError, match="go on from there"):
        fetch(remote, tmp_path / "big.tar")
    assert not (tmp_path / "big.tar").exists()
    web.cut_at, web.sent = None, 0
    assert fetch(remote, tmp_path / "big.tar").read_bytes() == CONTENT
    assert (web.sent < 2**19 + 100) == takes_ranges


def test_a_whole_part_is_not_fetched_again_and_a_wrong_one_is_dropped(web, remote, tmp_path):
    (tmp_path / "whole.part").write_bytes(CONTENT)
    assert (fetch(remote, tmp_path / "whole").read_bytes(), web.sent) == (CONTENT, 1)
    for wrong in (b"another file", 2 * CONTENT):
        (tmp_path / "wrong.part").write_bytes(wrong)
        with pytest.raises(UsageError, match="Nothing was kept"):
            fetch(remote, tmp_path / "wrong")
        assert not (tmp_path / "wrong.part").exists()
