"""The cache of official files. What is in it under its own name is whole."""

import logging
import tarfile
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from stream_tta.errors import UsageError, brief

log = logging.getLogger(__name__)

_CHUNK_BYTES = 2**16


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

    algorithm, _, digest = (remote.checksum or "").partition(":")

    def is_official(path: Path) -> bool:
        return not digest or pooch.file_hash(str(path), algorithm) == digest

    if target.exists():
        if not is_official(target):
            raise UsageError(
                f"{target} does not have the official checksum: it is incomplete, or another "
                f"file. Replace it with {remote.url}, or delete it."
            )
        return target
    log.info("Downloading %s to %s.", remote.url, target)
    part = target.with_name(f"{target.name}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock")):
            if not target.exists():  # or another process was quicker
                _download(remote.url, part)
                if not is_official(part):
                    raise ValueError("what came does not have the official checksum")
                if check:
                    check(part)
                part.rename(target)
    except (OSError, ValueError) as error:
        # Only a checksum can show that two tries got parts of the same file.
        resumable = digest and isinstance(error, OSError) and part.is_file() and part.stat().st_size
        if not resumable and part.is_file():
            part.unlink()
        kept = "Try again, to go on from there," if resumable else "Nothing was kept. Try again,"
        raise UsageError(
            f"Cannot download {remote.url}: {brief(error)}. {kept} or get it another way and save "
            f"it as {target}."
        ) from error
    return target


def _download(url: str, part: Path) -> None:
    """Go on from what is there, and again after each cut, for as long as that gets further."""
    import pooch

    def begin(response: Any, **_: object) -> None:
        if response.status_code in (200, 416):  # it is sending the whole, or ours is too long
            file.truncate(0)

    # Zenodo refuses the name that the library would give.
    headers = {"User-Agent": f"stream-tta/{version('stream-tta')}", "Accept-Encoding": "identity"}
    with part.open("ab") as file:
        while True:
            had = part.stat().st_size
            file.truncate(start := max(0, had - 1))  # a server refuses to send nothing
            get = pooch.HTTPDownloader(
                progressbar=True,
                chunk_size=_CHUNK_BYTES,
                headers=headers | ({"Range": f"bytes={start}-"} if start else {}),
                hooks={"response": begin},
            )
            try:
                get(url, file, None)
                return
            except OSError:
                if part.stat().st_size <= had:
                    raise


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
