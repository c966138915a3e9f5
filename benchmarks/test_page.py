"""The dashboard over a large fleet: how long it takes to load, and what Redis holds for it."""

import subprocess
import sys
import time

import numpy as np

from harness import arguments
from stream_tta.adaptation.batching import Frame
from stream_tta.corruptions import BENCHMARK
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.store import TotalsStore
from stream_tta.feeds.redis_store import RedisFeeds
from stream_tta.prediction import Prediction
from stream_tta.redis_client import RedisPartition
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Label
from stream_tta.worker.dashboard_feed import DashboardFeed

SENSORS = 200
PARTITIONS = 6


def score(joins, start, stop, sensors=SENSORS):
    """Labels and predictions through the evaluator's own join. Returns the last predictions."""
    latest = {}
    for number in range(start, stop):
        position, sensor = divmod(number, sensors)
        join, name = joins[sensor % len(joins)], f"cam-{sensor}"
        domain = BENCHMARK[position * 15 // 5000 % 15]
        label = Label(id=str(position), truth=0, domain=domain, severity=5)
        latest[name] = answer = Prediction(
            id=label.id,
            sensor=name,
            time=1_800_000_000_000 + 200 * position,
            label=int(number % 7 == 0),
            frozen_label=number % 3,
            confidence=0.9,
            model_version=0,
            drift=sensor / 1000,
            risk=0.14,
            frozen_risk=0.66,
            risk_margin=0.07,
        )
        for topic, record in ((Topic.LABELS, label), (Topic.PREDICTIONS, answer)):
            join.feed(topic, Incoming(0, join.position(topic), name.encode(), record.pack(), 0))
    return latest


def save(pipeline, joins):
    """Megabytes."""
    packed = [TotalsStore.pack(join) for join in joins]
    for number, fields in enumerate(packed):
        TotalsStore(pipeline.redis, pipeline.name).save(number, fields)
    return (
        sum(len(fields[n]) for fields in packed for n in ("totals", "waiting", "scored", "history"))
        / 1e6
    )


def load(page, url):
    page.goto("about:blank")
    time.sleep(2)  # so that Redis is read anew
    page.goto(url, wait_until="commit")
    seconds = []
    for sign in ("#tiles dd", "body[data-drawn]"):
        seen = page.wait_for_function(
            "sign => document.querySelector(sign) && performance.now()", arg=sign
        )
        seconds.append(seen.json_value() / 1000)
    assert "1,000,000" in page.inner_text("#tiles")
    return seconds


def test_200_sensors_and_a_million_predictions(pipeline, browser, free_port, figure):
    joins, port = [Join(100_000) for _ in range(PARTITIONS)], free_port()
    latest = score(joins, 0, 1_000_000)
    size = save(pipeline, joins)
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    for number in range(PARTITIONS):
        feed, frame = DashboardFeed("abc", thumbnails=True), Frame("0", 0, 0, pixels)
        feed.add([(latest[name], frame) for name in joins[number].totals.answered] * 4)
        (partition := RedisPartition(pipeline.redis, pipeline.name, number)).claim()
        RedisFeeds(partition).post(feed.take())

    command = [sys.executable, "-m", "stream_tta", "dashboard", *arguments(pipeline.servers)]
    with subprocess.Popen([*command, "--port", str(port)], stderr=subprocess.PIPE) as server:
        server.stderr.readline()
        visits = []
        for _ in range(3):
            with browser.new_page() as page:  # with an empty cache
                visits.append([load(page, f"http://127.0.0.1:{port}/") for _ in range(2)])
        server.terminate()
    first, second = np.array(visits).transpose(1, 0, 2)
    figure("The page of 200 sensors: until its figures show, s", first[:, 0].max())
    figure("  until all is drawn, s", first.max(), at_most=1.5)
    figure("  on a second visit, s", second.max())
    figure("  the evaluator's state, MB", size)


def test_the_state_stops_growing(pipeline, figure):
    """With few sensors and the shortest horizon, so that every limit is soon reached."""
    joins, sizes = [Join(20_000)], []
    for start in range(0, 400_000, 100_000):
        score(joins, start, start + 100_000, sensors=4)
        sizes.append(save(pipeline, joins))
    what = "The evaluator's state after four times the predictions, as a multiple"
    figure(what, sizes[-1] / sizes[0], at_most=1.02)
    assert sizes[-1] <= 1.02 * sizes[0]  # a size does not depend on the machine
