"""One sensor: its model, and the frames that wait for their batch."""

import numpy as np
import torch

from stream_tta.methods.base import Method
from stream_tta.methods.state import section
from stream_tta.models.classifier import to_images
from stream_tta.snapshots.blobs import State
from stream_tta.transport.frames import Picture
from stream_tta.transport.records import Flush, Prediction
from stream_tta.worker.engine import Engine
from stream_tta.worker.recipe import Recipe


class Sensor:
    def __init__(self, name: str, engine: Engine) -> None:
        self._name = name
        self._engine = engine
        self._method: Method = engine.new_method()
        self._model_version = 0
        self._waiting: list[Picture] = []

    @property
    def first_waiting(self) -> int | None:
        """The offset of the oldest unanswered frame."""
        return self._waiting[0].offset if self._waiting else None

    def forget_frames(self, before: int) -> None:
        self._waiting = [picture for picture in self._waiting if picture.offset >= before]

    def cut(self, content: Picture | Flush, batch_size: int) -> list[list[Picture]]:
        """Take in a record, and return the batches that it completes."""
        if isinstance(content, Picture):
            self._waiting.append(content._replace(pixels=self._engine.fit(content.pixels)))
        least = 1 if isinstance(content, Flush) else batch_size
        batches = []
        while len(self._waiting) >= least:
            batches.append(self._waiting[:batch_size])
            del self._waiting[:batch_size]
        return batches

    def answer(self, batch: list[Picture], recipe: Recipe) -> list[Prediction]:
        """Predict, and learn."""
        source = self._engine.bundle.model
        images = to_images(np.stack([picture.pixels for picture in batch]), source.device)
        confidences, labels = self._method.step(images).softmax(1).max(1)
        frozen = source(images).argmax(1).tolist() if recipe.frozen else [None] * len(batch)
        predictions = [
            Prediction(
                id=picture.id,
                sensor=self._name,
                time=picture.time,
                label=label,
                confidence=confidence,
                frozen_label=frozen_label,
                model_version=self._model_version,
            )
            for picture, label, confidence, frozen_label in zip(
                batch, labels.tolist(), confidences.tolist(), frozen, strict=True
            )
        ]
        self._model_version += self._method.learns
        return predictions

    def capture(self) -> State:
        """A copy of the whole state, which later steps leave alone."""
        tensors = {
            f"method.{k}": t.to("cpu", copy=True) for k, t in self._method.state_dict().items()
        }
        if self._waiting:
            tensors["waiting"] = torch.from_numpy(np.stack([p.pixels for p in self._waiting]))
        waiting = [[picture.id, picture.time, picture.offset] for picture in self._waiting]
        return State({"model_version": self._model_version, "waiting": waiting}, tensors)

    def restore_model(self, state: State) -> None:
        self._method.load_state_dict(section(state.tensors, "method"))
        self._model_version = state.values["model_version"]

    def restore_waiting(self, state: State) -> None:
        self._waiting = [
            Picture._make([*facts, self._engine.fit(state.tensors["waiting"][index].numpy())])
            for index, facts in enumerate(state.values["waiting"])
        ]
