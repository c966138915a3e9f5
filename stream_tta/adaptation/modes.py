"""What each mode is made of. Nothing else chooses between them."""

import logging
import os
from collections.abc import Callable, Mapping
from functools import partial

import torch

from stream_tta.adaptation.batch_mode import BatchMode
from stream_tta.adaptation.batching import SlidingWindow, WholeBatch
from stream_tta.adaptation.collapse import CollapseJudge
from stream_tta.adaptation.drift import Drift
from stream_tta.adaptation.live.caution import Caution
from stream_tta.adaptation.live.conditions import Condition, Conditions
from stream_tta.adaptation.live.differences import Differences
from stream_tta.adaptation.live.exposure import least_brightness
from stream_tta.adaptation.live.group import Group
from stream_tta.adaptation.live.learner import Learner
from stream_tta.adaptation.live.mean_network import MeanNetwork, Views, weights_of
from stream_tta.adaptation.live.mode import LiveMode
from stream_tta.adaptation.live.recogniser import MOST
from stream_tta.adaptation.live.statistics import ConditionStatistics
from stream_tta.adaptation.live.tracking import Tracker, tracked_layers
from stream_tta.adaptation.live.trainer import Trainer
from stream_tta.adaptation.schedule import UpdateSchedule, tracking_phase_of
from stream_tta.adaptation.sensor import Composer, Mode
from stream_tta.adaptation.state import SensorStatus, StateSettings
from stream_tta.errors import UsageError
from stream_tta.methods.base import Method
from stream_tta.methods.class_statistics import Expectation
from stream_tta.models.engines import Engines
from stream_tta.models.threads import compute_thread
from stream_tta.settings import ModelSettings

log = logging.getLogger(__name__)

REVISIONS = {"batch": 1, "live": 2}
_SMALL_LIVE_BATCH = 32


def composer(
    settings: StateSettings,
    example: Method,
    new_method: Callable[[], Method],
    expected: Mapping[str, Expectation],
    new_drift: Callable[[], Drift],
    engines: Engines,
    *,
    training_stream: bool,
) -> Composer:
    model, size = example.bundle.model, settings.batch_size

    judge = CollapseJudge(model)

    def batch_mode(sensor: str) -> Callable[[SensorStatus], Mode]:
        # Made once, so that a sliding window outlives a reset.
        context = SlidingWindow(settings.window, size, model) if settings.window else WholeBatch()
        return lambda status: BatchMode(
            status, new_method(), context, UpdateSchedule(sensor, status), judge
        )

    if settings.mode == "batch":
        return batch_mode

    _check_for_live(example, settings)
    layers, least = tracked_layers(model, expected), least_brightness(model, expected)
    differences = Differences(model)
    training, tracking = (compute_thread(name, engines.threads) for name in ("trainer", "tracking"))
    trainer = Trainer(example, new_method, differences, training, own_stream=training_stream)
    first, views = weights_of(example, differences), Views(model, mirrors=example.mirrors)
    views.take(first, differences.source)
    _, engine = engines.make(views)

    def new_caution() -> Caution:
        return Caution(new_drift(), example.bundle.manifest.least_frozen_weight)

    def live_mode(sensor: str, status: SensorStatus) -> Mode:
        network = MeanNetwork(example, first, differences, engine)
        learner = Learner(UpdateSchedule(sensor, status), trainer)
        phase = tracking_phase_of(sensor)
        conditions = Conditions(
            ConditionStatistics(network.model.network, layers, MOST),
            lambda: Condition(Group.at_phase(phase), new_caution(), learner.new_memory()),
        )
        tracker = Tracker(network.model, layers, tracking)
        return LiveMode(status, network, conditions, tracker, learner, least)

    return lambda sensor: partial(live_mode, sensor)


def threads_for(settings: ModelSettings) -> int:
    """Live mode answers and learns side by side, so by default each gets half of the cores."""
    if settings.threads or settings.mode != "live":
        return settings.threads or torch.get_num_threads()
    return max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // 2))


def _check_for_live(method: Method, settings: StateSettings) -> None:
    if method.learns and not method.networks:
        raise UsageError(
            f"Live mode answers with a method's copies of the model, and {settings.method} "
            "names none in start. Use --mode batch."
        )
    if method.learns and settings.batch_size < _SMALL_LIVE_BATCH:
        log.warning(
            "Live mode answers at once whatever the --batch-size. So small a one learns badly."
        )
