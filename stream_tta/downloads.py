"""The cache of official files. What is in it under its own name is whole."""

import logging
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stream_tta.errors import UsageError, brief

log = logging.getLogger(__name__)

_CHUNK_BYTES = 2**20


class Remote(NamedTuple):
    url: str
    checksum: str | None
    """As ALGORITHM:HEX."""


def cache_folder(given: Path | None) -> Path:
    import pooch

    return given.expanduser() if given else Path(pooch.os_cache("stream-tta"))


def fetch(remote: Remote, target: Path, check: Callable[[Path], None] | None = None) -> Path:
    """Download a file unless it is there. `check` raises ValueError for one that is not to stay."""
    import pooch

    if target.exists():  # pooch would download over a file that the user has put there
        algorithm, _, digest = (remote.checksum or "").partition(":")
        if digest and pooch.file_hash(str(target), algorithm) != digest:
            raise UsageError(
                f"{target} does not have the official checksum: it is incomplete, or another "
                f"file. Replace it with {remote.url}, or delete it."
            )
        return target

    def download(url: str, scratch: str, _: object) -> None:
        pooch.HTTPDownloader(progressbar=True, chunk_size=_CHUNK_BYTES)(url, scratch, None)
        if check:
            check(Path(scratch))

    log.info("Downloading %s to %s.", remote.url, target)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(remote.url, remote.checksum, target.name, target.parent, None, download)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot download {remote.url}: {brief(error)}. Nothing was kept. Try again, or get "
            f"it another way and save it as {target}."
        ) from error
    return target


def unpack(remote: Remote, archive: Path, target: Path) -> None:
    """Make `target` the content of an archive that has its checksum, or leave it absent."""
    fetch(remote, archive)
    log.info("Unpacking %s. It can be deleted afterwards.", archive)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=target.parent) as scratch:
            with tarfile.open(archive) as tar:
                tar.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
                tar.extractall(whole := Path(scratch) / target.name)
            whole.rename(target)
    except (OSError, tarfile.TarError) as error:
        if not target.exists():  # or another process was quicker
            raise UsageError(
                f"Cannot unpack {archive}: {brief(error)}. Free some space, or give --cache "
                "another folder."
            ) from error
