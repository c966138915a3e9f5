"""An `Adapter` on the sample, and what it holds."""

import tempfile
from pathlib import Path

import numpy as np

from stream_tta import Adapter, ModelSettings, corrupt
from stream_tta.data import open_data
from stream_tta.snapshots.blobs import from_chunks
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore

DATA = open_data("sample")
_ORDER = np.random.default_rng(0).permutation(len(DATA))
CLEAN, TRUTHS = np.stack([DATA.read(index) for index in _ORDER]), DATA.labels.values[_ORDER]


def corrupted(images, name, severity=5):
    return corrupt(images, name, severity, [[n] for n in range(len(images))])


def adapter(sensor="cam", **changes):
    return Adapter(ModelSettings(**{"bundle": "sample", "mode": "live"} | changes), sensor)


def feed(model, images, start=0):
    return [p for n, image in enumerate(images, start) for p in model.feed(image, n, 100 * n)]


def error(predictions, truths, field="label"):
    return 100 * np.mean([getattr(p, field) for p in predictions] != np.asarray(truths))


def saved(model):
    """The values and tensors that it saves."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        store = DirectoryStore(Path(folder) / FOLDER)
        (blob,) = store.readable_manifests()[0].sensors.values()
        return from_chunks(store.read_blob(blob))


def answering(model):
    """The weights that answer for a live sensor, by their bytes."""
    return {n: t.numpy().tobytes() for n, t in model._sensor._mode._learner.weights.tensors.items()}


def state(model, *prefixes):
    tensors = saved(model).tensors
    return {name: t.numpy().tobytes() for name, t in tensors.items() if name.startswith(prefixes)}
