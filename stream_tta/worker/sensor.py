"""One sensor: its model, and the frames that wait for their batch."""

from dataclasses import asdict, fields

import numpy as np
import torch

from stream_tta.methods.state import prefixed, section
from stream_tta.models.devices import naming_memory_settings
from stream_tta.snapshots.blobs import State
from stream_tta.transport.frames import Picture
from stream_tta.transport.records import Action, Flush, Prediction
from stream_tta.worker.batch_mode import BatchMode
from stream_tta.worker.drift import Drift
from stream_tta.worker.engine import Engine
from stream_tta.worker.guard import TRUSTED_DRIFT
from stream_tta.worker.live.mode import LiveMode
from stream_tta.worker.mode import Mode, Standing
from stream_tta.worker.recipe import Recipe
from stream_tta.worker.window_mode import WindowMode


class Sensor:
    @naming_memory_settings()
    def __init__(self, name: str, engine: Engine) -> None:
        self._name = name
        self._engine = engine
        self._size = (engine.bundle.model.size,) * 2
        self._standing = Standing()
        recipe = engine.recipe
        kind = LiveMode if recipe.mode == "live" else WindowMode if recipe.window else BatchMode
        self._mode: Mode = kind(name, engine, self._standing)
        self._drift = Drift(engine.frozen.expected, len(engine.bundle.manifest.classes))
        self._drift.to(engine.bundle.model.device)
        self._waiting: list[Picture] = []

    @property
    def model_version(self) -> int:
        return self._standing.model_version

    @property
    def first_waiting(self) -> int | None:
        """The offset of the oldest unanswered frame."""
        return self._waiting[0].offset if self._waiting else None

    def forget_frames(self, before: int) -> None:
        self._waiting = [picture for picture in self._waiting if picture.offset >= before]

    def cut(self, content: Picture | Flush, size: int) -> list[list[Picture]]:
        """Take in a record, and return the batches that it completes."""
        if isinstance(content, Picture):
            if content.pixels.shape[:2] != self._size:
                content = content._replace(pixels=self._engine.fit(content.pixels))
            self._waiting.append(content)
        least = 1 if isinstance(content, Flush) else size
        batches = []
        while len(self._waiting) >= least:
            batches.append(self._waiting[:size])
            del self._waiting[:size]
        return batches

    @naming_memory_settings()
    def answer(self, batch: list[Picture], recipe: Recipe) -> tuple[list[Prediction], str | None]:
        """Predict, and learn. Also returns why the guard rolled the model back, if it did."""
        standing = self._standing
        images = self._engine.images_of([picture.pixels for picture in batch])
        version = standing.model_version
        outcome = self._mode.answer(batch, images, recipe)
        # A live frame is answered after an update lands, and a batch before its own.
        if recipe.mode == "live":
            version = standing.model_version
        adapted = _sound(outcome.probabilities)
        frozen = _sound(self._engine.frozen.answer(images, self._drift)) if recipe.frozen else None
        drift = self._drift.read() if recipe.frozen else None
        state = "frozen" if standing.frozen else outcome.passed_over or "adapting"

        rolled_back = outcome.rolled_back
        if frozen is not None and state == "adapting" and (drift or 0) < TRUSTED_DRIFT:
            verdict = self._mode.check_answer(int(adapted[0].argmax()), int(frozen[0].argmax()))
            rolled_back = rolled_back or verdict
        standing.rollbacks += rolled_back is not None

        confidences, labels = (frozen if recipe.shadow and frozen is not None else adapted).max(1)
        nothing = [None] * len(batch)
        rows = zip(
            batch,
            labels.tolist(),
            confidences.tolist(),
            nothing if frozen is None else frozen.argmax(1).tolist(),
            adapted.argmax(1).tolist() if recipe.shadow else nothing,
            strict=True,
        )
        predictions = [
            Prediction(
                id=picture.id,
                sensor=self._name,
                time=picture.time,
                label=label,
                confidence=confidence,
                frozen_label=frozen_label,
                model_version=version,
                shadow_label=shadow_label,
                state=state,
                drift=drift,
                health=standing.health,
                rollbacks=standing.rollbacks,
            )
            for picture, label, confidence, frozen_label, shadow_label in rows
        ]
        return predictions, rolled_back

    def obey(self, action: Action) -> None:
        """Neither a reset nor a rollback ends a freeze, or touches the drift."""
        standing = self._standing
        if action == "resume":
            standing.frozen = False
            return
        self._mode.abandon()
        if action == "freeze":
            standing.frozen = True
            return
        if action == "reset":
            self._mode = self._mode.afresh()
            standing.health = standing.last_update = standing.skipped = None
            standing.model_version += 1
        else:
            self._mode.roll_back()

    def close(self) -> None:
        """The sensor is not used again."""
        self._mode.abandon()

    @naming_memory_settings()
    def capture(self) -> State:
        """A copy of the whole state, which later steps leave alone."""
        tensors = self._mode.state_dict() | prefixed("drift", self._drift.state_dict())
        if self._waiting:
            tensors["waiting"] = torch.from_numpy(np.stack([p.pixels for p in self._waiting]))
        waiting = [[picture.id, picture.time, picture.offset] for picture in self._waiting]
        values = {**asdict(self._standing), "waiting": waiting}
        return State(values, self._engine.copy_to_host(tensors))

    @naming_memory_settings()
    def restore_model(self, state: State) -> None:
        self._mode.load_state_dict(state.tensors)
        if drift := section(state.tensors, "drift"):
            self._drift.load_state_dict(drift)
        for field in fields(Standing):
            setattr(self._standing, field.name, state.values.get(field.name, field.default))

    def restore_waiting(self, state: State) -> None:
        """This much holds whatever the model: the unanswered frames, and a freeze."""
        self._standing.frozen = state.values.get("frozen", False)
        self._waiting = [
            Picture._make([*facts, self._engine.fit(state.tensors["waiting"][index].numpy())])
            for index, facts in enumerate(state.values["waiting"])
        ]


def _sound(probabilities: torch.Tensor) -> torch.Tensor:
    """A frame to which a network has no finite answer gets even odds."""
    return probabilities.nan_to_num(1 / probabilities.shape[1])
