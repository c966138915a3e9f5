import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_tta.evaluator import history
from stream_tta.evaluator.history import History
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import summarise
from stream_tta.prediction import Prediction
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Label


def feed(join, topic, record):
    join.feed(topic, Incoming(0, join.position(topic), b"cam", record.pack(), 0))


def answer(join, number, time=None, **fields):
    fields = {"label": 0, "confidence": 1.0, "frozen_label": 1, "model_version": 0} | fields
    when = number if time is None else time
    feed(join, Topic.PREDICTIONS, Prediction(id=str(number), sensor="cam", time=when, **fields))


def label(join, number, truth, **fields):
    feed(join, Topic.LABELS, Label(id=str(number), truth=truth, **fields))


@given(st.lists(st.tuples(st.integers(0, 79), st.integers(0, 2))), st.sampled_from([None, 100]))
def test_a_history_adds_up_to_the_totals_through_merges_and_corrections(labels, window):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("BUCKET_FRAMES", 3), ("MOST_INTERVALS", 8), ("FINE_INTERVALS", 2)):
            patch.setattr(history, name, value)
        join = Join(1000)
        for number in range(80):
            answer(join, number)
        for number, truth in labels:
            label(join, number, truth, late=True, window=window)
    own, results = History(join.history.save()).sensors["cam"], summarise([join.totals], {})
    assert [len(own), own[-2].answered, sum(s.answered for s in own)] == [8, 3, 80]
    assert sum(s.frames for s in own) == (frames := results["frames"])
    for count, key in (("wrong", "error"), ("frozen_wrong", "frozen_error")):
        assert sum(getattr(s, count) for s in own) == round(frames * (results[key] or 0) / 100)
