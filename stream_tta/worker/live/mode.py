"""One live sensor: answer a frame, track its statistics, and now and then learn from the memory."""

import copy
import math
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stream_tta.methods.state import gather, prefixed, scatter, section
from stream_tta.methods.training import views_of
from stream_tta.models.classifier import to_images
from stream_tta.models.sharing import copied, share_like
from stream_tta.transport.frames import Picture
from stream_tta.worker.engine import Engine
from stream_tta.worker.guard import COLLAPSED, HEALTHY, Screen, Tally
from stream_tta.worker.live.memory import Memory
from stream_tta.worker.live.prior import ClassPrior
from stream_tta.worker.live.tracking import WINDOW, Tracker
from stream_tta.worker.live.trainer import Update, blend_of
from stream_tta.worker.mode import Mode, Outcome, Standing, tracking_phase_of
from stream_tta.worker.recipe import Recipe

DELAY = 0.5
"""From an update's start to its effect, as a share of the frames between two starts."""
LEARNED = 0.5
"""The memory's size, as a share of those frames."""


@dataclass
class _Counts:
    """Of frames."""

    until_start: int
    in_window: int
    """It starts below 0, so that sensors that start together do not all track together."""
    until_effect: int = 0


class _Window(nn.Module):
    """The frames since the statistics last moved, with their answers."""

    pixels: Tensor
    classes: Tensor

    def __init__(self, classes: int, side: int) -> None:
        super().__init__()
        self.register_buffer("pixels", torch.zeros(WINDOW, side, side, 3, dtype=torch.uint8))
        self.register_buffer("classes", torch.zeros(WINDOW, classes))


class _Flight(NamedTuple):
    """An update that has not taken effect. A snapshot holds its input, and so need not wait."""

    pixels: Tensor
    rates: float
    result: Future[Update]


class LiveMode(Mode):
    """The method only learns. A blend of its networks answers, with tracked statistics."""

    def __init__(self, sensor: str, engine: Engine, standing: Standing) -> None:
        super().__init__(sensor, engine, standing)
        classes, side = len(engine.bundle.manifest.classes), engine.bundle.model.size
        self._period = engine.recipe.batch_size
        self._adapts = bool(self._method.networks)
        self._blend = copy.deepcopy(engine.bundle.model) if self._adapts else engine.bundle.model
        if len(self._method.networks) == 1:
            (network,) = self._method.networks.values()
            share_like(self._blend, network, engine.bundle.model)
        self._screen = Screen()
        self._tally = Tally(classes)
        self._prior = ClassPrior(classes)
        self._window = _Window(classes, side)
        self._tracker = Tracker(engine.tracked)
        places = math.ceil(LEARNED * self._period) if self._method.learns else 1
        self._memory = Memory(places, classes, side)
        self._counts = _Counts(
            until_start=places + int(self._phase * self._period),
            in_window=-int(tracking_phase_of(sensor) * WINDOW),
        )
        self._tracking: Future[None] | None = None
        self._flight: _Flight | None = None
        self._checkpoint: dict[str, Tensor] = {}
        """The last healthy state before the one that answers. Empty for the bundle's."""
        self._blend_afresh()

    def answer(self, batch: list[Picture], images: Tensor, recipe: Recipe) -> Outcome:
        (picture,) = batch
        self._await_tracking()
        rolled_back = self._land()
        plain = self._probabilities(images)
        if not plain.isfinite().all():
            if self._unanswerable(images):
                return Outcome(plain[None], "blank", rolled_back)
            self.roll_back()
            plain, rolled_back = self._probabilities(images), "its answer was not finite"
        if self._standing.frozen or not self._adapts:
            return Outcome(plain[None], None, rolled_back)
        weighed = self._prior.weigh(plain) if recipe.class_prior else plain
        if not (fault := self._screen.fault(images[0])):
            pixels = torch.tensor(picture.pixels)
            self._prior.learn(plain)
            self._track(pixels, weighed)
            if self._method.learns:
                self._memory.add(pixels, int(weighed.argmax()))
                self._start_if_due(picture.time, recipe)
        return Outcome(weighed[None], fault, rolled_back)

    def check_answer(self, label: int, frozen_label: int) -> str | None:
        if not self._tally.collapsed(label, frozen_label):
            return None
        self.roll_back()
        return "it gives one answer where the frozen model sees many classes"

    def _probabilities(self, image: Tensor) -> Tensor:
        with torch.inference_mode():
            logits: Tensor = self._blend(views_of(image, self._method.mirrors))
        return logits.mean(0).softmax(0).cpu()

    def _track(self, pixels: Tensor, probabilities: Tensor) -> None:
        window, place, model = self._window, self._counts.in_window, self._blend
        self._counts.in_window += 1
        if place >= 0:
            window.pixels[place], window.classes[place] = pixels, probabilities
        if self._counts.in_window == WINDOW:
            self._counts.in_window = 0
            inputs = model.normalise(to_images(window.pixels.numpy(), model.device))
            classes = window.classes.mean(0).to(model.device)
            self._tracking = self._engine.tracking_lane.submit(
                self._tracker.follow, model.network, inputs, classes
            )

    def _await_tracking(self) -> None:
        """It runs between the sensor's frames, so that other sensors need not wait for it."""
        if self._tracking:
            self._tracking.result()
        self._tracking = None

    def _start_if_due(self, time: int, recipe: Recipe) -> None:
        counts = self._counts
        counts.until_start = max(0, counts.until_start - 1)
        if counts.until_start > 2 * self._period * recipe.adapt_every:  # it has been lowered
            counts.until_start = self._period * recipe.adapt_every
        if counts.until_start == 0 and self._memory.balanced and self._claim_update(time, recipe):
            counts.until_start = self._period * recipe.adapt_every
            counts.until_effect = math.ceil(DELAY * self._period)
            self._launch(self._memory.batch(), recipe.learning_rate_scale)

    def _launch(self, pixels: Tensor, rates: float) -> None:
        result = self._engine.trainer.submit(self._method.state_dict(), pixels, rates)
        self._flight = _Flight(pixels, rates, result)

    def _land(self) -> str | None:
        """Let an update take effect if it is time and it is sound. If it is not sound, say why."""
        if self._flight is None:
            return None
        self._counts.until_effect -= 1
        if self._counts.until_effect > 0:
            return None
        update, self._flight = self._flight.result.result(), None
        standing = self._standing
        healthy = standing.health is None or standing.health >= HEALTHY
        if update.finite and update.health >= COLLAPSED:
            if healthy:
                self._checkpoint = copied(self._model_state(), self._engine.bundle.model)
            self._method.load_state_dict(update.method)
            self._tracker.take_over(self._blend.network, update.blend, update.before)
            standing.health = update.health
            standing.model_version += 1
            return None
        if not healthy:
            self.roll_back()
        if not update.finite:
            return "its update was not finite"
        return f"its update had a health of {update.health:.2f}, below {COLLAPSED}"

    def _restore_healthy(self) -> None:
        self.abandon()
        if self._checkpoint:
            self._load_model(self._checkpoint)
        else:
            self._method.reset()
            self._blend_afresh()
        self._checkpoint = {}  # so that a second rollback goes further
        self._standing.health = None
        self._tracker.restart()

    def abandon(self) -> None:
        self._await_tracking()
        if self._flight:
            self._flight.result.cancel()
        self._flight = None

    def _blend_afresh(self) -> None:
        if self._adapts:
            self._blend.network.load_state_dict(blend_of(self._method))

    def _model_state(self) -> dict[str, Tensor]:
        blend = self._blend.network.state_dict() if self._adapts else {}
        return prefixed("method", self._method.state_dict()) | prefixed("live", blend)

    def _load_model(self, state: Mapping[str, Tensor]) -> None:
        self._method.load_state_dict(section(state, "method"))
        if self._adapts:
            self._blend.network.load_state_dict(section(state, "live"))

    @property
    def _parts(self) -> dict[str, nn.Module]:
        return {
            "screen": self._screen,
            "tally": self._tally,
            "prior": self._prior,
            "window": self._window,
            "tracker": self._tracker,
            "memory": self._memory,
        }

    def state_dict(self) -> dict[str, Tensor]:
        self._await_tracking()
        state = self._model_state() | gather(self._parts) | prefixed("checkpoint", self._checkpoint)
        state |= {f"counts.{name}": torch.tensor(n) for name, n in asdict(self._counts).items()}
        if self._flight:
            state["flight.pixels"] = self._flight.pixels
            state["flight.rates"] = torch.tensor(self._flight.rates, dtype=torch.float64)
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._load_model(state)
        scatter(self._parts, state)
        self._checkpoint = section(state, "checkpoint")
        self._counts = _Counts(**{name: int(n) for name, n in section(state, "counts").items()})
        if flight := section(state, "flight"):
            self._launch(flight["pixels"], flight["rates"].item())
