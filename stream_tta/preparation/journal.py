"""The finished stages of a preparation, kept so that it can go on after a stop."""

import hashlib
import json
import logging
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from stream_tta.methods.state import prefixed, section
from stream_tta.models.bundle import tensors_to_bytes

log = logging.getLogger(__name__)

PREFIX = ".stream-tta-preparing-"
LEAST_SECONDS = 5
"""A preparation that stops sooner leaves nothing behind."""


class Journal:
    """Without a folder, it keeps nothing."""

    def __init__(self, out: Path | None = None, identity: object = None) -> None:
        """`identity` is all that the stages' results depend on."""
        name = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]
        self._folder = out and out / (PREFIX + name)
        self._began = time.monotonic()
        self._unwritten: dict[Path, bytes] = {}
        if self._folder and self._folder.is_dir():
            log.info("Going on from the stages that were finished before.")

    def stage(
        self, name: str, generator: torch.Generator, work: Callable[[], Mapping[str, Tensor]]
    ) -> Mapping[str, Tensor]:
        """What `work` gives, or gave. Either way, the generator is left as `work` leaves it."""
        if self._folder is None:
            return work()
        with suppress(FileNotFoundError, SafetensorError):  # which a stop while writing causes
            saved = load(self._file(name).read_bytes())
            generator.set_state(saved["generator"])
            return section(saved, "result")
        result = work()
        content = prefixed("result", result) | {"generator": generator.get_state()}
        self._unwritten[self._file(name)] = tensors_to_bytes(content)
        while self._unwritten and time.monotonic() - self._began >= LEAST_SECONDS:
            self._folder.mkdir(parents=True, exist_ok=True)
            path, packed = self._unwritten.popitem()
            path.write_bytes(packed)
        return result

    def _file(self, stage: str) -> Path:
        assert self._folder
        return self._folder / hashlib.sha256(stage.encode()).hexdigest()[:16]


def discard_journals(out: Path) -> None:
    for folder in out.glob(f"{PREFIX}*"):
        shutil.rmtree(folder)
