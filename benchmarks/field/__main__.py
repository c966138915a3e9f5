"""python -m benchmarks.field --test-data DIR [--short] [--only TEXT] [--policy NAME=VALUE,...]"""

import hashlib
import json
import logging
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from pydantic import Field
from rich.console import Console

import stream_tta
from stream_tta import launch
from stream_tta.adaptation.live.policy import POLICY, LivePolicy
from stream_tta.errors import UsageError, unknown_name
from stream_tta.settings.base import Settings

from .manual import write_tables
from .models import prepare_model, unpack_parking
from .playing import play
from .streams import cameras
from .table import Answer, field_table, limits

log = logging.getLogger("stream_tta.field")

_PACKAGE, _HERE = Path(stream_tta.__file__).parent, Path(__file__).parent
_PREPARING = [_PACKAGE / "preparation", _PACKAGE / "methods", _PACKAGE / "models"]
_PREPARING += [_HERE / "models.py"]
_PLAYING = [_PACKAGE / "adaptation", _PACKAGE / "evaluator"]
_PLAYING += [_HERE / "frames.py", _HERE / "playing.py", _HERE / "streams.py"]


class FieldSettings(Settings):
    test_data: Path
    """The folder of real data that docs/development.md describes."""
    short: bool = False
    """Play some of each kind of stream, and check no limits."""
    only: str = ""
    """A regular expression. Play only the streams whose names have it."""
    policy: str = ""
    """Changes to live mode's constants, as NAME=VALUE with commas between."""
    seeds: int = Field(default=3, ge=1)
    """For the real cameras. The short form has one."""
    processes: int = Field(default=2, ge=1)
    """Each computes on one thread."""
    work: Path = Path("runs/field")
    """For the bundles and the finished cameras. They serve again until the code changes."""


def main(settings: FieldSettings) -> None:
    """Print live mode's errors beside the frozen model's. The status is 1 if one is too high."""
    data, work, policy = settings.test_data, settings.work, _changed(settings.policy)
    seeds: list[dict[str, list[Answer]]] = [{} for _ in range(settings.seeds)]
    listed = cameras(data, work, 1 if settings.short else len(seeds), short=settings.short)
    chosen = [one for one in listed if re.search(settings.only, one.stream)]
    if not chosen:
        raise UsageError(f"No stream's name has {settings.only!r}.")
    bundles = work / f"bundles-{_digest(_PREPARING)}"
    form = "short" if settings.short else "full"
    results = bundles / f"{form}-{_digest(_PLAYING)}-{policy.fingerprint()}"
    unpack_parking(data, work)
    with ProcessPoolExecutor(settings.processes, get_context("spawn")) as pool:
        for job in [
            pool.submit(prepare_model, one.model, one.seed, data, work, bundles / name)
            for name, one in {one.bundle: one for one in chosen}.items()
        ]:
            job.result()
        played = pool.map(partial(play, bundles=bundles, results=results, policy=policy), chosen)
        for done, (camera, answers) in enumerate(zip(chosen, played, strict=True), start=1):
            log.info("Played %d of %d: %s, %s.", done, len(chosen), camera.stream, camera.name)
            seeds[camera.seed].setdefault(camera.stream, []).extend(answers)
    Console(width=140).print(field_table(seeds[0]))
    if not (settings.short or settings.only):
        if not settings.policy:
            write_tables(seeds)
        missed = [one for one in limits(seeds[0]) if one.found > one.most]
        for one in missed:
            print(f"MISSED: {one.what} is {one.found:.2f}, and may be {one.most:.2f}.")
        print(f"{len(missed) or 'No'} limits are missed.")
        sys.exit(bool(missed))


def _changed(changes: str) -> LivePolicy:
    given = dict(change.partition("=")[::2] for change in changes.split(",") if change)
    for name in given.keys() - vars(POLICY).keys():
        raise unknown_name("constant", name, vars(POLICY))
    return replace(POLICY, **{name: json.loads(value) for name, value in given.items()})


def _digest(code: list[Path]) -> str:
    files = sorted(file for one in code for file in [*one.rglob("*.py"), one] if file.is_file())
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


if __name__ == "__main__":
    launch(main)
