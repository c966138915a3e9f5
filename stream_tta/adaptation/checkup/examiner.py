"""Examines a sensor's frames and answers. It shapes no answer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array, follow, push
from stream_tta.adaptation.checkup.appearance import Appearance, Sight, moments
from stream_tta.adaptation.checkup.diagnosis import DIAGNOSES, diagnose_dead, is_blank, name_change
from stream_tta.adaptation.checkup.measures import MEASURES, SIDE, FrameMeasures, measure_frames
from stream_tta.adaptation.checkup.past import Past
from stream_tta.adaptation.checkup.risk import ROUGH, ROUGH_UNADAPTED, Signs, read_signs
from stream_tta.adaptation.checkup.standards import TRACKED, Standards, calibration_key
from stream_tta.adaptation.drift import LEAST_FRAMES
from stream_tta.adaptation.state import StateSettings
from stream_tta.adaptation.stateful import Stateful, stored

SOUND_DRIFT = 0.02
"""The most that sound frames read, for any bundle with source images."""
FRAMES = 100
"""The latest so many are looked at, once in `LEAST_FRAMES`."""
_MARKS_HALF_LIFE, _HALF_LIFE = 35, 50
_HEADROOM = 0.6
"""Of `SOUND_DRIFT`, for the few source images on which the network's drift was tried."""
_LARGE_CHANGE = 5
_FAR_DRIFT, _WIDEST = 0.6, 0.6
"""Beyond the first, a model can be wrong and sure of it. The margin grows, up to the second."""
_HEAVY_SMEAR = 0.7
"""It does so too under a blur half as wide again as any that estimates are calibrated on."""


class Findings(NamedTuple):
    risks: list[float]
    frozen_risks: Sequence[float | None]
    margin: float
    calibrated: bool
    drift: float | None
    diagnosis: str | None
    unlike_source: str | None
    signs: Signs


def measure_latest(pixels: Sequence[Array]) -> FrameMeasures:
    """As many of a batch as an examiner looks at."""
    return measure_frames(np.stack(pixels[-FRAMES:]))


class Examiner(Stateful):
    measures: Array = stored("measures")
    answers: Array = stored("answers")
    """Of the latest measured frames, in order. An answer is the adapted and the frozen one."""
    marks: Array = stored("marks")
    seen: int = stored("seen")
    lately: Array = stored("lately")
    """The sums of doubt, of dissent from the frozen model, and of the frames behind them."""
    verdict: Array = stored("verdict")
    """The size of the change, and the number of the diagnosis."""
    unlike: int = stored("unlike")
    """The number of how the frames differ from the source's, if that is no news."""
    smear: float = stored("smear")
    past: Past = stored("past")
    first_measures: Array = stored("first_measures")
    first_marks: Array = stored("first_marks")
    first_answers: Array = stored("first_answers")
    """What stands in for source images, if there were none."""

    def __init__(
        self, standards: Standards, settings: StateSettings, classes: int, past: Past
    ) -> None:
        self.unlike, self.smear, self.past = 0, 0.0, past
        self._standards, self._settings, self._classes = standards, settings, classes
        self.measures = np.zeros((FRAMES, MEASURES), np.float32)
        self.answers = np.zeros((FRAMES, 2), np.int32)
        self.marks = np.zeros((2, SIDE**2), np.float32)
        self.seen, self.lately, self.verdict = 0, np.zeros(3, np.float32), np.zeros(2, np.float32)
        self.first_measures = np.zeros(MEASURES, np.float32)
        self.first_marks = np.zeros_like(self.marks)
        self.first_answers = np.zeros(FRAMES, np.int32)

    @property
    def finds_sound(self) -> bool:
        """Whether it knows what sound frames are like, and has found the latest to be such."""
        knows = self._standards.appearance is not None or self.first_measures.any()
        size, diagnosis = self.verdict.tolist()
        return bool(
            knows and self.seen >= LEAST_FRAMES and size <= 1 and not (diagnosis or self.unlike)
        )

    def start_again(self) -> None:
        """Take the next frames for the camera's own, and for sound ones if the bundle has none."""
        self.past.forget()
        self.first_measures[:] = 0
        self.seen = self.unlike = self.verdict[1] = 0
        if self._standards.appearance is None:
            self.verdict[:] = 0

    def examine(
        self,
        measured: FrameMeasures | None,
        adapted: Array,
        frozen: Array | None,
        network_drift: float | None,
        *,
        adapting: bool,
        untrained: bool,
    ) -> Findings:
        """`measured` is of the last `FRAMES` of the frames, if of any.

        A live sensor that is `untrained` answers as `bn` does, and is less sure than a trained one.
        """
        theirs = adapted if frozen is None else frozen
        answers = np.array([adapted.argmax(1), theirs.argmax(1)]).T
        if measured:
            self._note(measured, answers[-FRAMES:])
        size, diagnosis = self.verdict.tolist()
        given, diagnosed = self._settings, DIAGNOSES[int(diagnosis)]
        adapting = adapting and given.method != "source"
        doubt, dissent = self._doubt_and_dissent(adapted, answers)
        # With no second model to differ from, the frames' look says how hard they are.
        trouble = dissent if adapting and frozen is not None else min(1, size / _LARGE_CHANGE) / 2
        signs = read_signs(adapted, theirs, doubt, trouble)
        key = calibration_key(given.method if adapting else "source", given.mode)
        if adapting and untrained and {key, TRACKED} <= self._standards.calibrations.keys():
            key = TRACKED
        as_calibrated = not adapting or (frozen is not None and not given.window)
        fitted = self._standards.calibrations.get(key) if as_calibrated else None
        calibration = fitted or (ROUGH if adapting else ROUGH_UNADAPTED)
        risks = calibration.risks(signs)
        if measured:
            risks[:, -FRAMES:][:, is_blank(measured.measures)] = 1 - 1 / self._classes
        ours, others = risks.round(4).tolist()
        drift = self._drift(network_drift, size) if frozen is not None else None
        beyond = max(0, (drift or 0) - _FAR_DRIFT, self.smear - _HEAVY_SMEAR)
        beyond = math.inf if diagnosed == "stuck" else beyond
        margin = min(_WIDEST, float(calibration.margin) + beyond / 2)
        frozen_risks = [None] * len(ours) if frozen is None else others
        calibrated = fitted is not None and not beyond
        return Findings(
            risks=ours,
            frozen_risks=frozen_risks,
            margin=round(margin, 3),
            calibrated=calibrated,
            drift=drift,
            diagnosis=diagnosed,
            unlike_source=DIAGNOSES[self.unlike],
            signs=signs,
        )

    def _note(self, measured: FrameMeasures, answers: Array) -> None:
        before, count = self.seen, len(answers)
        push(self.measures, measured.measures)
        push(self.answers, answers)
        # Only its place within a look, and whether it has had enough frames, matter.
        self.seen = before + count - FRAMES * (before >= 2 * FRAMES)
        kept = min(before / (before + count), 0.5 ** (count / _MARKS_HALF_LIFE))
        follow(self.marks, moments(measured.marks), 1 - kept)
        if before % LEAST_FRAMES + count >= LEAST_FRAMES:
            whole = before % FRAMES + count >= FRAMES
            self._judge(self.measures[-self.seen :], self.answers[-self.seen :], whole=whole)

    def _judge(self, measures: Array, answers: Array, *, whole: bool) -> None:
        """A `whole` look has as many frames as any, and none of the last such one's."""
        sound = self._standards.appearance
        if sound is None and self.first_measures.any():
            first, marks = torch.from_numpy(self.first_measures), torch.from_numpy(self.first_marks)
            sound = Appearance.of_first_frames(first, marks, self._shares(self.first_answers))
        # The adapted answers tell best what is in view, but nothing that adapts may move the drift.
        seen = torch.from_numpy(measures), torch.from_numpy(self.marks)
        sight, unaided = (Sight(*seen, self._shares(own)) for own in answers.T)
        diagnosis, unlike, size = diagnose_dead(measures), None, 0.0
        if sound:
            change, size = sound.change_in(sight), sound.change_in(unaided).size
            diagnosis = diagnosis or self.past.news(sound, sight, change)
            unlike = name_change(change) if change.size > 1 and not diagnosis else None
            self.smear = change.smear if "blurred" in (diagnosis, unlike) else 0
            if whole:
                self.past.note(sound, sight, change.size, diagnosis)
        self.verdict[:], self.unlike = (size, DIAGNOSES.index(diagnosis)), DIAGNOSES.index(unlike)
        if sound is None and diagnosis is None and len(measures) == FRAMES:
            self.first_measures[:], self.first_marks[:] = measures.mean(0), self.marks
            self.first_answers[:] = answers[:, 1]
            self._judge(measures, answers, whole=True)

    def _shares(self, answers: Array) -> Tensor:
        return torch.from_numpy(np.bincount(answers, minlength=self._classes) / len(answers))

    def _doubt_and_dissent(self, adapted: Array, answers: Array) -> tuple[float, float]:
        differing = np.count_nonzero(answers[:, 0] != answers[:, 1])
        self.lately *= 0.5 ** (len(answers) / _HALF_LIFE)
        self.lately += np.array([(1 - adapted.max(1)).sum(), differing, len(answers)])
        doubt, dissent, frames = self.lately.tolist()
        return doubt / frames, dissent / frames

    def _drift(self, network: float | None, size: float) -> float | None:
        """The larger of what the network's first layers see, and of what the measures do."""
        if network is not None and (usual := self._standards.network_drift) is not None:
            network /= max(1, float(usual) / (_HEADROOM * SOUND_DRIFT))
        measured = SOUND_DRIFT * math.log2(1 + size**2) if size else None
        return max((one for one in (network, measured) if one is not None), default=None)
