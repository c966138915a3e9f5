"""Plays one camera, unless its answers are on the disk already."""

import json
from pathlib import Path

from stream_tta import ModelSettings
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.evaluator.join import Join
from stream_tta.files import staged_file
from stream_tta.models.threads import using_threads
from stream_tta.transport.log import Incoming, Topic

from .streams import Camera
from .table import Answer


def play(camera: Camera, bundles: Path, results: Path, policy: LivePolicy) -> list[Answer]:
    file = results / f"{camera.stream}, {camera.name}, {camera.seed}.json"
    if not file.exists():
        with using_threads(1):
            answers = _answers(camera, bundles / camera.bundle, policy)
        with staged_file(file, ".json") as draft:
            draft.write_text(json.dumps(answers))
    return [Answer(*row) for row in json.loads(file.read_text())]


def _answers(camera: Camera, bundle: Path, policy: LivePolicy) -> list[Answer]:
    settings = ModelSettings(
        bundle=str(bundle),
        mode="live",
        method=camera.method,
        class_prior=camera.class_prior,
        seed=camera.seed,
        threads=1,
    )
    factory = SensorFactory(settings, policy=policy)
    sensor, classes, answers = factory.new(camera.name), factory.bundle.manifest.classes, []
    join, alerts = Join(horizon=1), set[str]()
    for number, (pixels, truth, part) in enumerate(camera.frames(classes)):
        (batch,) = factory.answer(sensor, Frame("", number, number, pixels))
        (given,) = batch.answers
        wrong, frozen_wrong = given.label != truth, given.frozen_label != truth
        join.feed(Topic.PREDICTIONS, Incoming(0, number, None, given.pack(), 0))
        alerts.update(alert.id for alert in join.totals.alerts.firing.values())
        found = wrong, frozen_wrong, str(given.level), len(alerts)
        answers.append(Answer(camera.name, part, classes[truth], *found))
    sensor.close()
    if sensor.status.failure:
        raise RuntimeError(f"{camera.stream}: {sensor.status.failure}")
    return answers
