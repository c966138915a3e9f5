from simulating import HOUR
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.reliability import assess
from stream_tta.evaluator.results import summarise
from stream_tta.evaluator.totals import Timeline, TimeWindow
from stream_tta.prediction import Prediction
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Label


def test_the_figures_follow_their_definitions():
    columns = {
        "wrong": [10, 20, 30, 60, 40, 25, 10, 90, 90, 90],
        "frozen_wrong": [10, 50, 70, 80, 10, 10, 10, 10, 10, 10],
        "degraded": [0, 0, 100, 100, 0, 0, 0, 0, 100, 0],
        "touched": [0, 100, 100, 100, 0, 0, 0, 0, 100, 0],
        "drift": [0, 0, 0, 9, 9, 0, 9, 0, 0, 0],
    }
    full = {"frames": 100, "frozen_frames": 100, "drift_frames": 100}
    windows = {n: TimeWindow(**full, **{k: v[n] for k, v in columns.items()}) for n in range(10)}
    windows[10] = TimeWindow(frames=2, wrong=2)
    events = [
        {"event": "wipe", "at": 35, "every": 35, "sensors": ["a"]},
        {"event": "swap", "at": 10, "every": None, "sensors": ["b"]},
    ]
    simulation = {"duration": 101, "window": 10, "error_limit": 25, "drift_limit": 0.05}
    results = assess({"a": Timeline(length=10, windows=windows)}, simulation | {"events": events})
    assert results["sensors"] == [
        {
            "sensor": "a",
            "time_to_limit": 20,
            "worst_window": {"start": 70, "error": 90},
            "frozen_time_to_limit": 10,
            "frozen_worst_window": {"start": 30, "error": 80},
            "recoveries": [
                {"event": "wipe", "at": 35, "time": 15, "frozen_time": 5}
                | {"error_before": 30, "error_after": 40}
                | {"frozen_error_before": 70, "frozen_error_after": 10},
                {"event": "wipe", "at": 70, "time": None, "frozen_time": 0}
                | {"error_before": 10, "error_after": 90}
                | {"frozen_error_before": 10, "frozen_error_after": 10},
            ],
            "detections": [{"start": 20, "delay": 10}, {"start": 80, "delay": None}],
            "false_alarms": 1,
            "clean_windows": 6,
        }
    ]


def test_windows_follow_the_frames_time_through_corrections():
    join, offsets = Join(1000), iter(range(100))

    def feed(topic, record):
        join.feed(topic, Incoming(0, next(offsets), b"a", record.pack(), 0))

    for number, hours in enumerate([0, 0.5, 1, 9, 9.5]):
        feed(Topic.LABELS, Label(id=str(number), truth=number % 2, window=HOUR))
        facts = {"label": 0, "confidence": 1.0, "frozen_label": None, "model_version": 0}
        feed(
            Topic.PREDICTIONS,
            Prediction(id=str(number), sensor="a", time=int(hours * HOUR), **facts),
        )
    feed(Topic.LABELS, Label(id="2", truth=5, late=True))
    windows = join.totals.timelines["a"].windows
    assert {n: (w.frames, w.wrong) for n, w in windows.items()} == {0: (2, 1), 1: (1, 1), 9: (2, 1)}
    assert list(join.totals.series[0].windows) == [0, 1, 9]
    assert "reliability" not in summarise([join.totals], {})
