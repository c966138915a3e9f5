"""What each mode is made of. Nothing else chooses between them."""

import logging
import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from stream_tta.adaptation.batch_mode import BatchMode
from stream_tta.adaptation.batching import SlidingWindow, WholeBatch
from stream_tta.adaptation.collapse import CollapseJudge
from stream_tta.adaptation.drift import Baseline
from stream_tta.adaptation.live.exposure import least_brightness
from stream_tta.adaptation.live.faults import KnownFaults
from stream_tta.adaptation.live.mode import LiveMode, Shared
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.tracking import Tracker
from stream_tta.adaptation.live.trainer import Trainer
from stream_tta.adaptation.mode import Mode
from stream_tta.adaptation.runner import Runner
from stream_tta.adaptation.schedule import UpdateSchedule
from stream_tta.adaptation.sensor import Composer
from stream_tta.adaptation.state import SensorStatus
from stream_tta.adaptation.step_size import largest_sound_runner
from stream_tta.errors import UsageError
from stream_tta.methods.base import Method
from stream_tta.methods.class_statistics import expectations
from stream_tta.methods.update_memory import UpdatePlan, plan_update
from stream_tta.models.allocator import keep_freed_memory, return_freed_memory
from stream_tta.models.bundle import Bundle
from stream_tta.models.devices import memory_of
from stream_tta.models.engines import Engines, choose_engine
from stream_tta.models.norms import read_statistics
from stream_tta.settings import ModelSettings

log = logging.getLogger(__name__)

_SMALL_LIVE_BATCH = 32
_LEAST_ROOM = 2**29
"""For an update, whatever the budget. It is less than PyTorch itself takes."""


class Assembly(NamedTuple):
    """What a mode's sensors share."""

    compose: Composer
    runner: Runner
    baseline: Baseline
    room: float
    """The bytes that are left for the sensors."""
    update: UpdatePlan | None = UpdatePlan()
    """Of a live update. None if there is not the memory."""


def assemble(
    given: ModelSettings,
    example: Method,
    new_method: Callable[[Bundle], Method],
    policy: LivePolicy,
) -> Assembly:
    bundle, model = example.bundle, example.bundle.model
    expected = expectations(model, bundle.prepared)
    baseline = Baseline(expected, len(bundle.manifest.classes))
    megabytes = given.memory_budget
    budget = memory_of(model.device) / 2 if megabytes is None else megabytes * 1e6
    if given.mode == "batch":
        compose = _batch_mode(given, bundle, partial(new_method, bundle))
        return Assembly(compose, Runner(baseline, Engines(model)), baseline, budget)

    _check_for_live(example, given)
    threads, update = threads_for(given), _fitting_update(example, policy, budget)
    if update and model.device.type == "cpu" and (update.pieces or update.bytes > budget / 2):
        keep_freed_memory(unbounded=given.reuse_memory, thrifty=True)
    training = partial(new_method, replace(bundle, pieces=update.pieces if update else ()))
    shared = Shared(
        policy=policy,
        baseline=baseline,
        statistics=read_statistics(model.network).numpy(force=True),
        faults=KnownFaults.read(bundle.prepared),
        least_brightness=least_brightness(model, expected, policy.underexposed),
        tracker=Tracker(model, expected, policy, threads),
        trainer=Trainer(example, training, policy, threads, fits=update is not None),
    )
    engines = Engines(model, choose_engine(given.engine, model), threads, given.cache)
    size = given.step_size if model.device.type == "cuda" else 1
    views = bool(example.networks) * (1 + example.mirrors)
    runner = largest_sound_runner(baseline, engines, size, views, learns=example.learns)
    return_freed_memory()  # that of the trials and the exports
    room = max(budget / 4, budget - (update.bytes if update else 0))
    if megabytes is None:  # on a GPU too, all but a sensor's weights are on the host
        room = min(room, memory_of(torch.device("cpu")) / 2)
    return Assembly(
        lambda sensor: partial(LiveMode, sensor, shared), runner, baseline, room, update
    )


def _batch_mode(given: ModelSettings, bundle: Bundle, new_method: Callable[[], Method]) -> Composer:
    judge, size = CollapseJudge(bundle.model), given.batch_size or bundle.manifest.batch_size

    def compose(sensor: str) -> Callable[[SensorStatus], Mode]:
        # Made once, so that a sliding window outlives a reset.
        context = SlidingWindow(given.window, size, bundle.model) if given.window else WholeBatch()
        return lambda status: BatchMode(
            status, new_method(), context, UpdateSchedule(sensor, status), judge
        )

    return compose


def _fitting_update(method: Method, policy: LivePolicy, budget: float) -> UpdatePlan | None:
    """It may take three quarters of the budget."""
    if not method.learns:
        return UpdatePlan()
    room = max(_LEAST_ROOM, 0.75 * budget)
    plan = plan_update(method, policy.memory_frames(method.batch_size), room)
    if plan.bytes <= room:
        return plan
    log.warning(
        "No sensor will learn: an update takes %s MB, even in pieces. They will still track. Give "
        "--memory-budget %d, or a lower --batch-size.",
        f"{plan.bytes / 1e6:,.0f}",
        math.ceil(plan.bytes / 0.75e6),
    )
    return None


def threads_for(settings: ModelSettings) -> int:
    """Live mode answers and learns side by side, so by default each gets half of the cores."""
    if settings.threads or settings.mode != "live":
        return settings.threads or torch.get_num_threads()
    return max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // 2))


def _check_for_live(method: Method, given: ModelSettings) -> None:
    if method.learns and not method.networks:
        raise UsageError(
            f"Live mode answers with a method's copies of the model, and {given.method} "
            "names none in start. Use --mode batch."
        )
    if method.learns and method.batch_size < _SMALL_LIVE_BATCH:
        log.warning(
            "Live mode answers at once whatever the --batch-size. So small a one learns badly."
        )
