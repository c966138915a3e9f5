"""One sensor's adapting model in the caller's process, with no transport."""

import logging
import os
import time as clock
from pathlib import Path

import numpy as np
from PIL import Image

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.state import StateSettings
from stream_tta.errors import StoreError, UsageError, brief, unknown_name
from stream_tta.images import BadImageError, Pixels, decode, to_rgb
from stream_tta.models.threads import Deputy
from stream_tta.settings import ModelSettings
from stream_tta.snapshots.blobs import from_chunks, to_chunks
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.transport.records import Prediction

log = logging.getLogger(__name__)

ImageLike = Pixels | Image.Image | bytes | str | os.PathLike[str]


class Adapter:
    """It answers as a worker would, given the same settings, sensor name and frames.

    Use it from one thread at a time.
    """

    def __init__(self, settings: ModelSettings, sensor: str = "sensor-0") -> None:
        self._factory = SensorFactory(settings)
        self._name = sensor
        self._sensor = self._factory.new(sensor)
        self._frames = 0
        # On a thread of its own, apart from the caller's number of threads and `no_grad`.
        self._call = Deputy(self._factory.threads).call
        self._call(self._sensor.wake)

    @property
    def classes(self) -> list[str]:
        """The name of each label."""
        return list(self._factory.bundle.manifest.classes)

    def feed(
        self, image: ImageLike, id: str | None = None, time: int | None = None
    ) -> list[Prediction]:
        """Take a frame, and return the predictions that it completes: in live mode, its own.

        `id` defaults to the frame's number, and `time`, in milliseconds, to now.
        """
        when = clock.time_ns() // 10**6 if time is None else int(time)
        pixels = _read(image, self._factory)
        frame = Frame(str(self._frames if id is None else id), when, self._frames, pixels)
        self._frames += 1
        return self._take(frame)

    def flush(self) -> list[Prediction]:
        """Answer the frames that wait for their batch."""
        return self._take(None)

    def _take(self, frame: Frame | None) -> list[Prediction]:
        batches = self._call(self._sensor.take, frame, self._factory.settings.tuning)
        for batch in batches:
            if batch.rolled_back:
                log.warning("The sensor %r is rolled back: %s.", self._name, batch.rolled_back)
            if batch.set_aside:
                log.warning("The sensor %r is set aside: %s.", self._name, batch.set_aside)
        return [Prediction(**answer._asdict()) for batch in batches for answer in batch.answers]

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
        target = Path(folder).expanduser() / FOLDER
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

    def restore(self, folder: str | os.PathLike[str]) -> None:
        """Go on from what `save` wrote, or from this sensor's state at the end of a `run`."""
        store = DirectoryStore(Path(folder).expanduser() / FOLDER)
        try:
            if not (manifests := store.manifests()):
                raise UsageError(f"{folder} holds no saved state. Give a folder that save wrote.")
            manifest = SnapshotManifest.unpack(manifests[0])
            made = StateSettings.model_validate(manifest.settings)
            if misfits := made.misfits(self._factory.settings):
                raise UsageError(
                    f"The state in {folder} was made with {' and '.join(misfits)}. "
                    "Use the same settings."
                )
            if self._name not in manifest.sensors:
                raise unknown_name("sensor", self._name, manifest.sensors)
            state = from_chunks(store.read_blob(manifest.sensors[self._name]))
        except (CorruptSnapshotError, StoreError, OSError, ValueError) as error:
            raise UsageError(f"The state in {folder} is damaged: {brief(error)}.") from error
        sensor = self._call(self._factory.new, self._name, state)
        self._sensor.close()
        self._sensor, self._frames = sensor, manifest.offset


def _read(image: ImageLike, factory: SensorFactory) -> Pixels:
    try:
        if isinstance(image, np.ndarray):
            if image.dtype not in (np.uint8, np.uint16):
                raise BadImageError(f"its pixels are {image.dtype}, not uint8")
            image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
        if isinstance(image, Image.Image):
            return to_rgb(image, factory.bit_depth)
        file = image if isinstance(image, bytes) else Path(image)
        return decode(file, factory.bit_depth, factory.bundle.manifest.preprocessing.least_side)
    except (ValueError, TypeError, OSError) as error:
        raise UsageError(
            f"Cannot use the image: {brief(error)}. Give a (height, width, 3) array of uint8, "
            "a Pillow image, or an image file's path or bytes."
        ) from error
