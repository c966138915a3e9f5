"""Output that appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_tta.errors import UsageError, brief


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield a scratch folder whose entries move into `target` if the block succeeds.

    They replace entries of the same name; all else in `target` stays. A folder that cannot be
    written is refused before the block runs, and a block that fails leaves nothing behind.
    """
    holder, target = _scratch_near(target), target.resolve()
    with holder as name:
        scratch = Path(name) / "out"
        scratch.mkdir()
        yield scratch
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            scratch.rename(target)
            return
        move_entries(scratch, target)


def check_writable(target: Path) -> None:
    """Before long work, during which a kill would leave a scratch folder behind."""
    _scratch_near(target).cleanup()


def _scratch_near(target: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        target = target.resolve()
        nearest = next(folder for folder in (target, *target.parents) if folder.exists())
        return tempfile.TemporaryDirectory(prefix=".stream-tta-", dir=nearest)
    except OSError as error:
        raise cannot_write(target, error) from error


def move_entries(source: Path, target: Path) -> None:
    for entry in source.iterdir():
        if entry.is_dir():
            shutil.rmtree(target / entry.name, ignore_errors=True)
        entry.replace(target / entry.name)


def write_durably(path: Path, content: bytes) -> None:
    """Even a power cut leaves either the old content or the new."""
    with (draft := path.with_suffix(".new")).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def cannot_write(target: Path, error: OSError) -> UsageError:
    return UsageError(
        f"Cannot write to {target}: {brief(error)}. Give --out a folder that you can write to."
    )


@contextmanager
def staged_file(out: Path, suffix: str) -> Iterator[Path]:
    """Yield a draft that takes the file's place if the block succeeds."""
    out = out.expanduser()
    if out.suffix.lower() != suffix or out.is_dir():
        raise UsageError(
            f"The output is one {suffix[1:].upper()} file. "
            f"Give it a name such as {out.stem or 'out'}{suffix}."
        )
    with staged_folder(out.parent) as scratch:
        yield scratch / out.name
