"""One sensor's adapting model in the caller's process, with no transport."""

import copy
import logging
import os
import re
import time as clock
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import nn

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.state import StateSettings
from stream_tta.errors import StoreError, UsageError, brief, unknown_name
from stream_tta.files import staged_file
from stream_tta.images import Pixels, Size
from stream_tta.models.given_images import ImageLike, pixels_of
from stream_tta.models.threads import Deputy
from stream_tta.prediction import Prediction
from stream_tta.preparation.in_memory import prepare_module
from stream_tta.settings import ModelSettings
from stream_tta.settings.base import flag
from stream_tta.settings.preparation import PreparationSettings
from stream_tta.snapshots.blobs import from_chunks, to_chunks
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.snapshots.onnx_export import write_onnx

log = logging.getLogger(__name__)


class Adapter:
    """It answers as a worker would, given the same settings, sensor name and frames.

    Use each from one thread at a time.
    """

    def __init__(self, settings: ModelSettings, sensor: str = "sensor-0") -> None:
        if not isinstance(settings, ModelSettings):
            raise UsageError(
                f"An Adapter takes ModelSettings, and not a {type(settings).__name__}. For a "
                "network in memory, use Adapter.from_model."
            )
        self._load(SensorFactory(settings), sensor)

    @classmethod
    def from_model(
        cls,
        module: nn.Module,
        size: Size | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        classes: Sequence[str] | None = None,
        source: Any = None,
        *,
        sensor: str = "sensor-0",
        **settings: Any,
    ) -> Self:
        """Adapt a copy of a network, by default after a quick preparation.

        `size` is a square's side, or (width, height). `source` is a Dataset, a DataLoader, a list
        or a path of clean images, with or without labels. `settings` are those of `ModelSettings`
        and of `prepare`.
        """
        _check_name(sensor)
        known = {"input_size": size, "mean": mean, "std": std, "classes": classes}
        given = {name: value for name, value in known.items() if value is not None} | settings
        adapter = cls.__new__(cls)
        try:
            adapter._load(Deputy().call(prepare_module, module, source, given), sensor)
        except UsageError as error:
            raise UsageError(_with_keywords(str(error))) from error
        return adapter

    def for_sensor(self, sensor: str) -> Self:
        """An adapter for another sensor, from the start. The two share the loaded model."""
        other = copy.copy(self)
        other._begin(sensor)
        return other

    def _load(self, factory: SensorFactory, sensor: str) -> None:
        self._factory = factory
        # On a thread of its own, apart from the caller's number of threads and `no_grad`.
        self._call = Deputy(factory.threads).call
        self._begin(sensor)

    def _begin(self, sensor: str) -> None:
        _check_name(sensor)
        self._name, self._frames = sensor, 0
        self._sensor = self._call(self._factory.new, sensor)
        self._call(self._sensor.wake)

    @property
    def classes(self) -> list[str]:
        """The name of each label."""
        return list(self._factory.bundle.manifest.classes)

    def feed(
        self, image: ImageLike, id: str | None = None, time: int | datetime | None = None
    ) -> list[Prediction]:
        """Take a frame, and return the predictions that it completes: in live mode, its own.

        `id` defaults to the frame's number, and `time`, a datetime or milliseconds, to now.
        """
        when, pixels = _milliseconds(time), _read(image, self._factory)
        frame = Frame(str(self._frames if id is None else id), when, self._frames, pixels)
        self._frames += 1
        return self._take(frame)

    def flush(self) -> list[Prediction]:
        """Answer the frames that wait for their batch."""
        return self._take(None)

    def _take(self, frame: Frame | None) -> list[Prediction]:
        batches = self._call(self._factory.answer, self._sensor, frame)
        predictions = []
        for batch in batches:
            for text in batch.news.values():
                log.warning("The sensor %r %s.", self._name, text)
            for answer, scores in zip(batch.answers, batch.probabilities.tolist(), strict=True):
                vars(answer)["scores"] = scores
                predictions.append(answer)
        return predictions

    def freeze(self) -> None:
        self._call(self._sensor.obey, "freeze")

    def resume(self) -> None:
        self._call(self._sensor.obey, "resume")

    def reset(self) -> None:
        self._call(self._sensor.obey, "reset")

    def rollback(self) -> None:
        self._call(self._sensor.obey, "rollback")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the whole state. One saved there before stands until this one is complete."""
        target = _path(folder) / FOLDER
        try:
            store = DirectoryStore(target)
            if others := {s for m in store.readable_manifests() for s in m.sensors} - {self._name}:
                raise UsageError(
                    f"{folder} holds the state of {min(others)!r}. Give another folder."
                )
            store.claim()
            blob = store.write_blob(to_chunks(self._call(self._sensor.capture)))
            store.publish(
                SnapshotManifest(
                    offset=self._frames,
                    settings=self._factory.settings.model_dump(),
                    sensors={self._name: blob},
                    about=self._factory.describe(),
                    created=clock.time(),
                )
            )
        except (OSError, StoreError, ValueError) as error:
            raise UsageError(f"Cannot save to {folder}: {brief(error)}.") from error

    def export(self, file: str | os.PathLike[str]) -> None:
        """Write what now answers as an .onnx file. It suits frames like the latest."""
        with staged_file(_path(file), ".onnx") as draft:
            facts = self._call(write_onnx, self._factory, self._sensor, None, draft)
        log.warning("%s: %s", file, facts["suits"])

    def restore(self, folder: str | os.PathLike[str]) -> None:
        """Go on from what `save` wrote, or from this sensor's state at the end of a `run`."""
        store = DirectoryStore(_path(folder) / FOLDER)
        try:
            if not (manifests := store.manifests()):
                raise UsageError(f"{folder} holds no saved state. Give a folder that save wrote.")
            manifest = SnapshotManifest.unpack(manifests[0])
            made = StateSettings.model_validate(manifest.settings)
            factory = self._call(self._factory.following, made)
            if misfits := made.misfits(factory.settings):
                raise UsageError(
                    f"The state in {folder} was made with {' and '.join(misfits)}. "
                    "Use the same settings."
                )
            if self._name not in manifest.sensors:
                raise unknown_name("sensor", self._name, manifest.sensors)
            state = from_chunks(store.read_blob(manifest.sensors[self._name]))
        except (CorruptSnapshotError, StoreError, OSError, ValueError) as error:
            raise UsageError(f"The state in {folder} is damaged: {brief(error)}.") from error
        call = self._call if factory is self._factory else Deputy(factory.threads).call
        sensor = call(factory.new, self._name, state)
        self._sensor.close()
        self._factory, self._call, self._sensor, self._frames = (
            factory,
            call,
            sensor,
            manifest.offset,
        )


def _path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"Give a path, and not {given!r}.")
    return Path(given).expanduser()


def _check_name(sensor: object) -> None:
    if not isinstance(sensor, str):
        raise UsageError(f"A sensor's name is text, and not {sensor!r}.")


def _with_keywords(message: str) -> str:
    """The caller has typed no flags."""
    for name in (*PreparationSettings.model_fields, *ModelSettings.model_fields):
        keyword = name.removeprefix("input_")
        message = re.sub(rf"{flag(name)}(?![\w-])", f"`{keyword}`", message)
    return message


def _milliseconds(time: Any) -> int:
    """A datetime with no zone is local, as Python takes it."""
    try:
        if isinstance(time, datetime):
            time = round(1000 * time.timestamp())
        elif isinstance(time, np.datetime64):
            time = time.astype("datetime64[ms]").astype(np.int64)
        when = clock.time_ns() // 10**6 if time is None else int(time)
        if abs(when) >= 2**63:
            raise OverflowError
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(
            f"Cannot use the time {time!r}. Give a datetime, or milliseconds since 1970."
        ) from error
    return when


def _read(image: ImageLike, factory: SensorFactory) -> Pixels:
    try:
        return pixels_of(image, factory.bit_depth, factory.bundle.manifest.preprocessing.least_side)
    except (ValueError, TypeError, OSError) as error:
        raise UsageError(
            f"Cannot use the image: {brief(error)}. Give an array or a tensor of uint8 or of "
            "floats from 0 to 1, a Pillow image, or an image file's path or bytes."
        ) from error
