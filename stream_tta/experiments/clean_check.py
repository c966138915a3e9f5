"""What a stream has left of a model's accuracy on clean images."""

from statistics import mean

import numpy as np
import torch

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.live.differences import completed
from stream_tta.data.image_sets import ImageSet
from stream_tta.errors import UsageError
from stream_tta.methods.state import section
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.scenarios.schedule import shuffled
from stream_tta.snapshots.blobs import from_chunks
from stream_tta.snapshots.store import SnapshotStore


class CleanCheck:
    def __init__(self, factory: SensorFactory, images: ImageSet) -> None:
        """A label that the model lacks, or a damaged image, is found now and not after the run."""
        self._factory, self._images = factory, images
        method = factory.new_method()
        self._student = next(iter(method.networks), None)
        if method.learns and self._student is None:
            raise UsageError(
                f"--clean measures a method's copy of the model, and {factory.settings.method} "
                "names none in start. Leave out --clean."
            )
        self._truths = images.labels.for_classes(factory.bundle.manifest.classes)
        self._frozen = self._accuracy(factory.bundle.model)

    def measure(self, store: SnapshotStore) -> dict[str, float]:
        """Of a copy of each sensor's final student, with batch statistics. In per cent."""
        if self._student is None:
            return {"clean_accuracy": self._frozen, "frozen_clean_accuracy": self._frozen}
        model, accuracies = adaptable_copy(self._factory.bundle.model), []
        source = self._factory.bundle.model.network.state_dict()
        first = self._factory.new_method().networks[self._student].state_dict()
        for blob in store.readable_manifests()[0].sensors.values():
            state = from_chunks(store.read_blob(blob))
            # A live sensor that has not learned stores no student.
            weights = section(completed(state.tensors, source), f"method.{self._student}")
            model.network.load_state_dict(weights or first)
            accuracies.append(
                self._frozen if state.values.get("failure") else self._accuracy(model)
            )
        return {"clean_accuracy": mean(accuracies), "frozen_clean_accuracy": self._frozen}

    @torch.no_grad()
    def _accuracy(self, model: Classifier) -> float:
        # Shuffled, since batch statistics go wrong on a folder's runs of one class.
        order, size = shuffled(range(len(self._images)), 0), self._factory.settings.batch_size
        right, fit = 0, self._factory.bundle.manifest.preprocessing.fit
        for batch in (order[start : start + size] for start in range(0, len(order), size)):
            pixels = np.stack([fit(self._images.read(index)) for index in batch])
            labels = model(to_images(pixels, model.device)).argmax(1).numpy(force=True)
            right += int((labels == self._truths[batch]).sum())
        return 100 * right / len(order)
