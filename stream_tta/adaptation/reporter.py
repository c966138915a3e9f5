"""Makes a sensor's predictions: its answers, with what it knows of itself. It shapes no answer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from stream_tta.adaptation.advice import Advice
from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.checkup.examiner import Examiner
from stream_tta.adaptation.checkup.risk import Signs
from stream_tta.adaptation.drift import Drift, FrozenAnswer
from stream_tta.adaptation.mode import Outcome, Plan
from stream_tta.adaptation.shelf import at_hand
from stream_tta.adaptation.state import PAUSED, SET_ASIDE, SensorStatus
from stream_tta.adaptation.stateful import Stateful, stored
from stream_tta.prediction import Choice, Prediction


class AnsweredBatch(NamedTuple):
    frames: list[Frame]
    answers: list[Prediction]
    updated: bool
    """Whether an update took effect."""
    news: Mapping[str, str]
    probabilities: Array
    """Of the answers that are published."""
    signs: Signs
    """From which their risks were estimated."""


class Naming(NamedTuple):
    """What an answer says in words, so that its reader needs no bundle."""

    classes: Sequence[str]
    bundle: str
    """Its fingerprint."""
    top_k: int | None

    def top(self, probabilities: Array) -> list[Choice] | None:
        """An answer's likeliest classes. Of equals, the first is the answer's own."""
        if not self.top_k:
            return None
        labels = np.argsort(-probabilities, kind="stable")[: self.top_k].tolist()
        return [
            Choice(label=label, class_name=self.classes[label], score=float(probabilities[label]))
            for label in labels
        ]


class Reporter(Stateful):
    drift: Drift = stored("drift")
    examiner: Examiner = stored("examiner")
    _reading: float | None = stored("drift_reading")
    """Of the drift. It stands for as long as frames are not measured."""

    def __init__(
        self, sensor: str, drift: Drift, examiner: Examiner, naming: Naming, advice: Advice
    ) -> None:
        self.drift, self.examiner, self._reading = drift, examiner, None
        self._sensor, self._naming, self._advice = sensor, naming, advice

    def report(
        self,
        plan: Plan,
        outcome: Outcome,
        asked: FrozenAnswer | None,
        status: SensorStatus,
        *,
        updated: bool,
    ) -> AnsweredBatch:
        tuning, naming = plan.tuning, self._naming
        adapted, frozen, drift = _finite(outcome.probabilities), None, None
        if asked and tuning.frozen:
            self.drift.add(asked)
            frozen, drift = _finite(asked.probabilities), self._read_drift(plan)
        version, adapting = outcome.model_version, not (status.paused or status.failure)
        untrained = outcome.level is not None and not (outcome.level == "learning" and version)
        found = self.examiner.examine(
            plan.measures, adapted, frozen, drift, adapting=adapting, untrained=untrained
        )
        state = PAUSED if status.paused else outcome.passed_over or "adapting"
        published = frozen if tuning.shadow and frozen is not None else adapted
        labels, confidences = published.argmax(1).tolist(), published.max(1).tolist()
        frozen_labels = None if frozen is None else frozen.argmax(1).tolist()
        answers = [
            Prediction(
                id=frame.id,
                sensor=self._sensor,
                time=frame.time,
                label=labels[row],
                confidence=confidences[row],
                frozen_label=frozen_labels and frozen_labels[row],
                model_version=version,
                shadow_label=int(adapted[row].argmax()) if tuning.shadow else None,
                state=SET_ASIDE if status.failure else state,
                drift=found.drift,
                health=status.health,
                rollbacks=status.rollbacks,
                frozen_weight=outcome.frozen_weight,
                condition=outcome.condition,
                level=outcome.level,
                risk=found.risks[row],
                frozen_risk=found.frozen_risks[row],
                risk_margin=found.margin,
                calibrated=found.calibrated,
                diagnosis=found.diagnosis,
                unlike_source=found.unlike_source,
                class_name=naming.classes[labels[row]],
                bundle=naming.bundle,
                top=naming.top(published[row]),
            )
            for row, frame in enumerate(plan.frames)
        ]
        self._advice.watch_classes(self._sensor, frozen_labels or labels, drift)
        return AnsweredBatch(plan.frames, answers, updated, outcome.news, published, found.signs)

    def _read_drift(self, plan: Plan) -> float | None:
        if plan.measures:
            self._reading = None
            return self.drift.read()
        self._reading = self._reading or self.drift.read()
        return self._reading

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """A state without a model has none of this, and one of version 1 has no examiner.

        One of version 2 has no past, so a diagnosis that it has is taken for a fault, and stays.
        """
        missing = at_hand(self.state_dict())
        if (verdict := state.get("examiner.verdict")) is not None:
            missing["examiner.past.faulty"] = verdict[1] > 0
        super().load_state_dict({**missing, **state})


def _finite(probabilities: Array) -> Array:
    """A frame to which a network has no finite answer gets even odds."""
    return np.where(np.isnan(probabilities), 1 / probabilities.shape[1], probabilities)
