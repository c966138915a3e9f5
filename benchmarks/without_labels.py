"""How true the estimates, diagnoses and alerts are. The truth only scores them.

python benchmarks/without_labels.py --bundle BUNDLE --data DATA --scenario SCENARIO --mode live
python benchmarks/without_labels.py --bundle BUNDLE --footage FOOTAGE
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_tta import Adapter, launch
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import summarise
from stream_tta.prediction import Prediction
from stream_tta.review.drawing import draw
from stream_tta.scenarios.replays import open_replay
from stream_tta.scenarios.script import Shot
from stream_tta.settings.stream import TrialSettings
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Label

DRAWS, LABELS, REVIEWED = 100, 200, 10_000
RECENT, HOUR = 200, 3_600_000


class Seen(NamedTuple):
    answer: Prediction
    shot: Shot

    @property
    def wrong(self) -> tuple[bool, bool]:
        return self.answer.label != self.shot.truth, self.answer.frozen_label != self.shot.truth


def play(settings: TrialSettings) -> list[Seen]:
    first, seen = Adapter(settings), list[Seen]()
    stream = open_replay(settings, SensorFactory(settings).bundle.manifest)
    adapters, waiting = {name: first.for_sensor(name) for name in stream.sensors}, {}
    for number, shot in enumerate(shot for shots in stream.play() for shot in shots):
        if shot.pixels is not None and shot.truth is not None:
            waiting[str(number)] = shot._replace(pixels=None)
            answers = adapters[shot.sensor].feed(shot.pixels, str(number), shot.time)
            seen += [Seen(one, waiting.pop(one.id)) for one in answers]
    return seen


def tell(join: Join, sensor: str, record: Prediction | Label) -> None:
    topic = Topic.LABELS if isinstance(record, Label) else Topic.PREDICTIONS
    join.feed(topic, Incoming(0, join.position(topic), sensor.encode(), record.pack(), 0))


def unlabelled(seen: Sequence[Seen]) -> Join:
    join = Join(len(seen))
    for answer, _ in seen:
        tell(join, answer.sensor, answer)
    return join


def estimates(parts: dict[str, list[Seen]]) -> None:
    gaps, held = [], 0
    for name, own in parts.items():
        found, true = summarise([unlabelled(own).totals], {}), np.mean([s.wrong for s in own], 0)
        estimated = np.array([found["estimated_error"], found["estimated_frozen_error"]])
        gaps.append(abs(estimated - 100 * true))
        low, high = found["estimated_error_interval"]
        held += low <= 100 * true[0] <= high
        ((looks, _),) = Counter(one.answer.diagnosis for one in own).most_common(1)
        print(
            f"{name}: {100 * true[0]:.1f}% (frozen {100 * true[1]:.1f}), estimated "
            f"{estimated[0]:.1f} ({estimated[1]:.1f}); mostly {looks or 'sound'}."
        )
    mean, most = np.mean(gaps, 0), np.max(gaps, 0)
    print(f"Mean gap {mean[0]:.1f} (frozen {mean[1]:.1f}); largest {most[0]:.1f} ({most[1]:.1f}).")
    print(f"The interval holds the adapted error in {held} of {len(parts)}.")


def reviews(seen: Sequence[Seen]) -> None:
    join, true = unlabelled(seen), 100 * np.mean([one.wrong for one in seen], 0)
    truths = {"error": true[0], "estimated_error": true[0], "estimated_frozen_error": true[1]}
    bounds, labels = defaultdict(list), [one.shot.truth or 0 for one in seen]
    for seed in range(DRAWS):
        own = copy.deepcopy(join)
        for number, weight in draw([one.answer for one in seen], LABELS, seed):
            answer = seen[number].answer
            tell(own, answer.sensor, Label(id=answer.id, truth=labels[number], stands_for=weight))
        found = summarise([own.totals], {})
        for key in truths:
            bounds[key].append(found[f"{key}_interval"])
    for key, truth in truths.items():
        low, high = np.array(bounds[key]).T
        held, width = ((low <= truth) & (truth <= high)).sum(), np.mean(high - low)
        print(f"With {LABELS} labels, {key}: held in {held} of {DRAWS}, {width:.1f} wide.")


def alerts(seen: Sequence[Seen]) -> None:
    """In hours, beside the times at which the true recent error crosses the limit."""
    joins = {"no labels": unlabelled(seen), "all labels": (join := Join(len(seen)))}
    for answer, shot in seen:
        tell(join, answer.sensor, Label(id=answer.id, truth=shot.truth or 0))
        tell(join, answer.sensor, answer)
    for sensor in sorted({one.answer.sensor for one in seen}):
        own = [one for one in seen if one.answer.sensor == sensor]
        wrong = np.convolve([one.wrong[0] for one in own], np.ones(RECENT) / RECENT, "valid")
        over, start = 100 * wrong > join.error_limit, own[0].answer.time
        crossings = np.flatnonzero(np.diff(over, prepend=False)) + RECENT - 1
        hours = [round((own[n].answer.time - start) / HOUR, 1) for n in crossings]
        print(f"{sensor}: at most {100 * wrong.max():.1f}%; crosses the limit at {hours[:12]}.")
        for given, join in joins.items():
            for alert in join.totals.alerts.of_sensor(sensor).latest:
                print(f"  With {given}, at {(alert.time - start) / HOUR:.1f}: {alert.message}")


def main(settings: TrialSettings) -> None:
    """Print the estimates for each corruption, or else for each quarter, and then the alerts."""
    seen, parts = play(settings), defaultdict(list)
    for number, one in enumerate(seen):
        segment = None if settings.footage or one.shot.window else one.shot.segment
        parts[segment.domain if segment else f"Quarter {1 + 4 * number // len(seen)}"].append(one)
    estimates(parts)
    alerts(seen)
    reviews(seen[-REVIEWED:])


if __name__ == "__main__":
    launch(main)
