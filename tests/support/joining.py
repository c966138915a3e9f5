"""Labels and predictions for the evaluator's join."""

from stream_tta.evaluator.results import summarise
from stream_tta.prediction import Prediction
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Label


def label(offset, frame_id, sensor="s", truth=0, domain="fog"):
    value = Label(id=str(frame_id), truth=truth, domain=domain, severity=5).pack()
    return Topic.LABELS, Incoming(0, offset, sensor.encode(), value, 0)


def prediction(offset, frame_id, sensor="s", answer=0, sent=0):
    value = Prediction(
        id=str(frame_id),
        sensor=sensor,
        time=0,
        label=answer,
        confidence=1.0,
        frozen_label=1,
        model_version=0,
    ).pack()
    return Topic.PREDICTIONS, Incoming(0, offset, sensor.encode(), value, sent)


def fed(join, records):
    for record in records:
        join.feed(*record)
    return join


def results(*joins):
    return summarise([join.totals for join in joins], {})


def say(join, record, sensor="cam"):
    topic = Topic.PREDICTIONS if isinstance(record, Prediction) else Topic.LABELS
    join.feed(topic, Incoming(0, join.position(topic), sensor.encode(), record.pack(), 0))


def answered(number, sensor="cam", **fields):
    """Class 0, where the frozen model says 1."""
    usual = {"label": 0, "confidence": 1.0, "frozen_label": 1, "model_version": 0, "time": number}
    return Prediction(id=str(number), sensor=sensor, **usual | fields)
