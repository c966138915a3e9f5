"""What a worker carries: one whole sensor, with the frozen model, the guard and its records."""

from itertools import count
from typing import NamedTuple

from stream_tta.settings import BenchSettings
from stream_tta.speed.frames import seconds_for, some_frames
from stream_tta.transport.frames import Picture
from stream_tta.worker.engine import Engine
from stream_tta.worker.sensor import Sensor

_LEAST_SECONDS = 3
_DISTINCT = 1000
"""More frames than live mode's guard remembers, or it would pass over them as repeats."""


class Capacity(NamedTuple):
    frames_per_second: float
    updates: int
    state_bytes: int


def measure_capacity(settings: BenchSettings) -> Capacity:
    """Over whole cycles of --adapt-every, after one to warm up."""
    engine = Engine(settings)
    sensor, recipe, numbers = Sensor("bench", engine), engine.recipe, count()
    frames = some_frames(settings, engine.bundle.manifest.preprocessing, _DISTINCT)
    length = (recipe.window or recipe.batch_size) * recipe.adapt_every

    def cycle() -> None:
        for _ in range(length):
            number = next(numbers)
            when = round(1000 * number / settings.sensor_rate)
            picture = Picture(str(number), when, number, frames[number % len(frames)])
            for batch in sensor.cut(picture, recipe.answered_together):
                sensor.answer(batch, recipe)

    try:
        cycle()
        before, times = sensor.model_version, list[float]()
        while sum(times) < _LEAST_SECONDS:
            times.append(seconds_for(cycle, engine.bundle.model.device))
        size = sum(tensor.nbytes for tensor in sensor.capture().tensors.values())
    finally:
        sensor.close()
    return Capacity(length * len(times) / sum(times), sensor.model_version - before, size)
