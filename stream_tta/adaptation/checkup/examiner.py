"""Examines a sensor's frames and answers. It shapes no answer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from stream_tta.adaptation.checkup.appearance import Appearance, Sight, moments
from stream_tta.adaptation.checkup.diagnosis import DIAGNOSES, diagnose, is_blank
from stream_tta.adaptation.checkup.measures import MEASURES, SIDE, measure
from stream_tta.adaptation.checkup.risk import ROUGH, ROUGH_UNADAPTED, Signs, read_signs
from stream_tta.adaptation.checkup.standards import Standards, calibration_key
from stream_tta.adaptation.drift import LEAST_FRAMES
from stream_tta.adaptation.state import StateSettings
from stream_tta.images import Pixels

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


class Findings(NamedTuple):
    risks: list[float]
    frozen_risks: Sequence[float | None]
    margin: float
    calibrated: bool
    drift: float | None
    diagnosis: str | None
    signs: Signs


class Examiner(nn.Module):
    measures: Tensor
    answers: Tensor
    """Of the latest frames, in their order. An answer is the adapted one, and the frozen one."""
    marks: Tensor
    seen: Tensor
    lately: Tensor
    """The sums of doubt, of dissent from the frozen model, and of the frames behind them."""
    verdict: Tensor
    """The size of the change, and the number of the diagnosis."""
    first_measures: Tensor
    first_marks: Tensor
    first_answers: Tensor
    """What stands in for source images, if there were none."""

    def __init__(self, standards: Standards, settings: StateSettings, classes: int) -> None:
        super().__init__()
        self._standards, self._settings, self._classes = standards, settings, classes
        sizes = {
            "measures": (FRAMES, MEASURES),
            "marks": (2, SIDE**2),
            "lately": (3,),
            "verdict": (2,),
        }
        sizes |= {"first_measures": (MEASURES,), "first_marks": (2, SIDE**2)}
        for name, size in sizes.items():
            self.register_buffer(name, torch.zeros(size))
        for name, size in {"answers": (FRAMES, 2), "first_answers": (FRAMES,), "seen": ()}.items():
            self.register_buffer(name, torch.zeros(size, dtype=torch.int32))

    def start_again(self) -> None:
        """Take the next frames for sound ones, if the bundle knows none."""
        self.first_measures.zero_()
        if self._standards.appearance is None:
            self.seen.zero_()
            self.verdict.zero_()

    def examine(
        self,
        frames: Sequence[Pixels],
        adapted: Tensor,
        frozen: Tensor | None,
        network_drift: float | None,
        *,
        adapting: bool,
    ) -> Findings:
        adapted, frozen = adapted.detach().cpu(), None if frozen is None else frozen.cpu()
        both = torch.stack([adapted, adapted if frozen is None else frozen], 1)
        blank = self._look(frames[-FRAMES:], both[-FRAMES:].argmax(2))
        size, diagnosis = self.verdict.tolist()
        given, diagnosed = self._settings, DIAGNOSES[int(diagnosis)]
        adapting = adapting and given.method != "source"
        signs = self._signs(adapted, frozen, min(1, size / _LARGE_CHANGE), adapting=adapting)
        key = calibration_key(given.method if adapting else "source", given.mode)
        as_calibrated = not adapting or (frozen is not None and not given.window)
        fitted = self._standards.calibrations.get(key) if as_calibrated else None
        calibration = fitted or (ROUGH if adapting else ROUGH_UNADAPTED)
        risks = torch.stack(calibration.risks(signs))
        risks[:, -len(blank) :][:, blank] = 1 - 1 / self._classes
        ours, theirs = risks.round(decimals=4).tolist()
        drift = self._drift(network_drift, size) if frozen is not None else None
        beyond = math.inf if diagnosed == "stuck" else max(0, (drift or 0) - _FAR_DRIFT)
        margin = min(_WIDEST, float(calibration.margin) + beyond / 2)
        frozen_risks = [None] * len(ours) if frozen is None else theirs
        calibrated = fitted is not None and not beyond
        return Findings(ours, frozen_risks, round(margin, 3), calibrated, drift, diagnosed, signs)

    def _look(self, frames: Sequence[Pixels], answers: Tensor) -> Tensor:
        """Returns which frames are blank."""
        (measures, marks), before = measure(torch.from_numpy(np.stack(frames))), int(self.seen)
        self.measures = torch.cat([self.measures[len(frames) :], measures])
        self.answers = torch.cat([self.answers[len(frames) :], answers.int()])
        # Only its place within a look, and whether it has had enough frames, matter.
        self.seen.fill_(seen := before + len(frames) - FRAMES * (before >= 2 * FRAMES))
        kept = min(before / (before + len(frames)), 0.5 ** (len(frames) / _MARKS_HALF_LIFE))
        self.marks.lerp_(moments(marks), 1 - kept)
        if before % LEAST_FRAMES + len(frames) >= LEAST_FRAMES:
            self._judge(self.measures[-seen:], self.answers[-seen:])
        return is_blank(measures)

    def _judge(self, measures: Tensor, answers: Tensor) -> None:
        sound = self._standards.appearance
        if sound is None and self.first_measures.any():
            shares = self._shares(self.first_answers)
            sound = Appearance.of_first_frames(self.first_measures, self.first_marks, shares)
        # The adapted answers tell best what is in view, but nothing that adapts may move the drift.
        sights = (Sight(measures, self.marks, self._shares(own)) for own in answers.T)
        change, unaided = (sound.change_in(sight) if sound else None for sight in sights)
        diagnosis = diagnose(measures, change)
        self.verdict = torch.tensor([unaided.size if unaided else 0.0, DIAGNOSES.index(diagnosis)])
        if sound is None and diagnosis is None and len(measures) == FRAMES:
            self.first_measures, self.first_marks = measures.mean(0), self.marks.clone()
            self.first_answers = answers[:, 1].clone()

    def _shares(self, answers: Tensor) -> Tensor:
        return answers.bincount(minlength=self._classes) / len(answers)

    def _signs(
        self, adapted: Tensor, frozen: Tensor | None, changed: float, *, adapting: bool
    ) -> Signs:
        (sure, ours), theirs = adapted.max(1), adapted if frozen is None else frozen
        sums = [float((1 - sure).sum()), float((ours != theirs.argmax(1)).sum()), len(ours)]
        self.lately.mul_(0.5 ** (len(ours) / _HALF_LIFE)).add_(torch.tensor(sums))
        doubt, dissent, _ = (self.lately / self.lately[2]).tolist()
        # With no second model to differ from, the frames' look says how hard they are.
        trouble = dissent if adapting and frozen is not None else changed / 2
        return read_signs(adapted, theirs, doubt, trouble)

    def _drift(self, network: float | None, size: float) -> float | None:
        """The larger of what the network's first layers see, and of what the measures do."""
        if network is not None and (usual := self._standards.network_drift) is not None:
            network /= max(1, float(usual) / (_HEADROOM * SOUND_DRIFT))
        measured = SOUND_DRIFT * math.log2(1 + size**2) if size else None
        return max((one for one in (network, measured) if one is not None), default=None)
