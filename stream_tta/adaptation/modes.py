"""What each mode is made of. Nothing else chooses between them."""

import logging
import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from stream_tta.adaptation.batch_mode import BatchMode
from stream_tta.adaptation.batching import SlidingWindow, WholeBatch
from stream_tta.adaptation.drift import Drift
from stream_tta.adaptation.live.caution import Caution
from stream_tta.adaptation.live.conditions import Condition, Conditions
from stream_tta.adaptation.live.exposure import least_brightness
from stream_tta.adaptation.live.group import Group
from stream_tta.adaptation.live.learner import Learner, Trainer
from stream_tta.adaptation.live.mean_network import MeanNetwork
from stream_tta.adaptation.live.mode import LiveMode
from stream_tta.adaptation.live.recogniser import MOST
from stream_tta.adaptation.live.statistics import ConditionStatistics
from stream_tta.adaptation.live.tracking import Tracker, tracked_layers
from stream_tta.adaptation.schedule import UpdateSchedule, tracking_phase_of
from stream_tta.adaptation.sensor import Mode
from stream_tta.adaptation.state import SensorStatus, StateSettings
from stream_tta.errors import UsageError
from stream_tta.methods.base import Method
from stream_tta.methods.class_statistics import Expectation
from stream_tta.settings import ModelSettings

log = logging.getLogger(__name__)

REVISIONS = {"batch": 1, "live": 2}
_SMALL_LIVE_BATCH = 32

Composer = Callable[[str], Callable[[SensorStatus], Mode]]
"""Given a sensor's name, it returns what makes its mode: at the start, and after each reset."""


def composer(
    settings: StateSettings,
    example: Method,
    new_method: Callable[[], Method],
    expected: Mapping[str, Expectation],
    new_drift: Callable[[], Drift],
) -> Composer:
    model, size = example.bundle.model, settings.batch_size

    def batch_mode(sensor: str) -> Callable[[SensorStatus], Mode]:
        # Made once, so that a sliding window outlives a reset.
        context = SlidingWindow(settings.window, size, model) if settings.window else WholeBatch()
        return lambda status: BatchMode(
            status, new_method(), context, UpdateSchedule(sensor, status)
        )

    if settings.mode == "batch":
        return batch_mode

    _check_for_live(example, settings)
    layers, least = tracked_layers(model, expected), least_brightness(model, expected)
    trainer = Trainer(new_method, _background("trainer", niceness=10))
    tracking = _background("tracking", niceness=2)

    def live_mode(sensor: str, status: SensorStatus) -> Mode:
        network = MeanNetwork(method := new_method())
        learner = Learner(method, UpdateSchedule(sensor, status), trainer)
        phase = tracking_phase_of(sensor)
        conditions = Conditions(
            ConditionStatistics(network.model.network, layers, MOST),
            lambda: Condition(Group.at_phase(phase), Caution(new_drift()), learner.new_memory()),
        )
        tracker = Tracker(network.model, layers, tracking)
        return LiveMode(status, network, conditions, tracker, learner, least)

    return lambda sensor: partial(live_mode, sensor)


def threads_for(settings: ModelSettings) -> int | None:
    """Live mode answers and learns side by side, so by default each gets half of the cores."""
    if settings.threads or settings.mode != "live":
        return settings.threads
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


def _background(name: str, niceness: int) -> ThreadPoolExecutor:
    """For work that no answer waits for yet: one job at a time, on as many threads as we have."""
    return ThreadPoolExecutor(1, name, _set_up_thread, (torch.get_num_threads(), niceness))


def _set_up_thread(threads: int, niceness: int) -> None:
    torch.set_num_threads(threads)
    if sys.platform == "linux":  # where it is the thread that gives way, and not the whole process
        os.nice(niceness)
