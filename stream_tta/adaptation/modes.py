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
from stream_tta.adaptation.live.conditions import Conditions
from stream_tta.adaptation.live.differences import Differences
from stream_tta.adaptation.live.exposure import least_brightness
from stream_tta.adaptation.live.faults import KnownFaults
from stream_tta.adaptation.live.learner import Learner
from stream_tta.adaptation.live.mean_network import MeanNetwork, Views
from stream_tta.adaptation.live.mode import LiveMode
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.statistics import ConditionStatistics
from stream_tta.adaptation.live.tracking import Tracker
from stream_tta.adaptation.live.trainer import Trainer
from stream_tta.adaptation.schedule import UpdateSchedule
from stream_tta.adaptation.sensor import Composer, Mode
from stream_tta.adaptation.state import SensorStatus, StateSettings
from stream_tta.errors import UsageError
from stream_tta.methods.base import Method
from stream_tta.methods.class_statistics import Expectation
from stream_tta.models.engines import Engines
from stream_tta.models.threads import Deputy
from stream_tta.settings import ModelSettings

log = logging.getLogger(__name__)

_SMALL_LIVE_BATCH = 32


def composer(
    settings: StateSettings,
    example: Method,
    new_method: Callable[[], Method],
    expected: Mapping[str, Expectation],
    new_drift: Callable[[float], Drift],
    engines: Engines,
    policy: LivePolicy,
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
    least = least_brightness(model, expected, policy.underexposed)
    differences, faults = Differences(model), KnownFaults.read(example.bundle.prepared)
    training, tracking = Deputy(engines.threads), Deputy(engines.threads)
    trainer = Trainer(
        example, new_method, differences, training, policy, own_stream=training_stream
    )
    _, engine = engines.make(Views(model, mirrors=example.mirrors))

    def live_mode(sensor: str, status: SensorStatus) -> Mode:
        network = MeanNetwork(example, differences, engine)
        learner = Learner(UpdateSchedule(sensor, status), trainer, policy)
        statistics = ConditionStatistics(network.model.network, policy.most_conditions)
        return LiveMode(
            status=status,
            network=network,
            conditions=Conditions(statistics, policy, new_drift, learner.new_memory),
            tracker=Tracker(network.model, statistics, expected, policy, tracking),
            learner=learner,
            faults=faults,
            least_brightness=least,
            policy=policy,
        )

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
