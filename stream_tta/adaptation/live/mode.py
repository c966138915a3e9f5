"""A frame's way through live mode: it is answered, then tracked, and then kept to learn from."""

from collections.abc import Mapping

import torch
from torch import Tensor

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.guard import Guard, Tally
from stream_tta.adaptation.live.blend import Blend
from stream_tta.adaptation.live.learner import Learner
from stream_tta.adaptation.live.prior import ClassPrior
from stream_tta.adaptation.live.screen import Screen
from stream_tta.adaptation.live.tracking import Tracker
from stream_tta.adaptation.sensor import Outcome
from stream_tta.adaptation.state import SensorStatus, Tuning
from stream_tta.methods.state import gather, prefixed, scatter, section


class LiveMode:
    def __init__(
        self, status: SensorStatus, blend: Blend, tracker: Tracker, learner: Learner
    ) -> None:
        self._status, self._blend, self._tracker, self._learner = status, blend, tracker, learner
        bundle = learner.method.bundle
        classes = len(bundle.manifest.classes)
        self._screen, self._prior, tally = Screen(), ClassPrior(classes), Tally(classes)
        self._modules = {"screen": self._screen, "prior": self._prior, "tally": tally}
        self.guard = Guard(status, bundle.model, self._return_to, tally)

    def answer(self, batch: list[Frame], images: Tensor, tuning: Tuning) -> Outcome:
        (frame,), status = batch, self._status
        self._tracker.wait()
        update = self._learner.landing()
        if update and self.guard.admits_update(update.health, update.finite, self._model_state()):
            self._learner.method.load_state_dict(update.method)
            self._tracker.take_over(update.blend, update.before)

        plain = self._blend.probabilities(images)
        if not plain.isfinite().all():
            if not self.guard.repairs_answer(images):
                return Outcome(plain[None], status.model_version, "blank")
            plain = self._blend.probabilities(images)
        if status.paused or not self._blend.adapts:
            return Outcome(plain[None], status.model_version)
        weighed = self._prior.weigh(plain) if tuning.class_prior else plain

        if not (fault := self._screen.fault(images)):
            pixels = torch.tensor(frame.pixels)
            self._prior.learn(plain)
            self._tracker.add(pixels, weighed)
            self._learner.add(pixels, int(weighed.argmax()), frame.time, tuning)
        return Outcome(weighed[None], status.model_version, fault)

    def abandon(self) -> None:
        self._tracker.wait()
        self._learner.abandon()

    def _return_to(self, checkpoint: Mapping[str, Tensor]) -> None:
        self.abandon()
        if checkpoint:
            self._load_model(checkpoint)
        else:
            self._learner.method.reset()
            self._blend.follow(self._learner.method)
        self._tracker.restart()

    def _model_state(self) -> dict[str, Tensor]:
        method, blend = self._learner.method.state_dict(), self._blend.state_dict()
        return prefixed("method", method) | prefixed("live", blend)

    def _load_model(self, state: Mapping[str, Tensor]) -> None:
        self._learner.method.load_state_dict(section(state, "method"))
        self._blend.load_state_dict(section(state, "live"))

    def state_dict(self) -> dict[str, Tensor]:
        self._tracker.wait()
        state = self._model_state() | prefixed("checkpoint", self.guard.checkpoint)
        state |= gather(self._modules) | self._tracker.state_dict()
        return state | self._learner.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._load_model(state)
        self.guard.checkpoint = section(state, "checkpoint")
        scatter(self._modules, state)
        self._tracker.load_state_dict(state)
        self._learner.load_state_dict(state)
