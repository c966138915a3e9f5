"""When alerts fire and resolve."""

import pytest

from joining import answered, results, say
from stream_tta.evaluator.alerts import AlertLog
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.totals import Totals
from stream_tta.feeds.store import Pulse, SensorActivity
from stream_tta.transport.records import Skip


def states(alerts):
    return [(one.kind, one.state) for one in alerts.latest]


def play(join, *spans):
    for frames, fields in spans:
        for _ in range(frames):
            say(join, answered(join.totals.answered.get("cam", 0), **fields))
    return join


def test_an_error_that_hovers_about_the_limit_is_one_alert_whenever_the_evaluator_restarts():
    spans = [(300, {"risk": risk}) for risk in (0.1, 0.3, 0.23, 0.3, 0.1)]
    whole, parted = play(Join(10**4), *spans), Join(10**4)
    for span in spans:
        parted = play(
            Join(
                10**4,
                Totals.model_validate_json(parted.totals.pack()),
                history=parted.history.save(),
            ),
            span,
        )
    fired, resolved = results(whole)["alerts"]
    assert results(parted)["alerts"] == [fired, resolved]
    assert (fired["state"], resolved["state"], results(whole)["firing"]) == (
        "firing",
        "resolved",
        [],
    )
    assert 440 < fired["time"] < 550 < 1200 < resolved["time"] < 1400
    assert fired["id"].split("-")[0] == resolved["id"].split("-")[0]


@pytest.mark.parametrize(
    ("risk", "margin", "fires"), [(0.205, 0.08, True), (0.205, 0.01, False), (0.19, 0.4, False)]
)
def test_an_unsure_estimate_alerts_a_little_below_the_limit(risk, margin, fires):
    firing = results(play(Join(10**4), (300, {"risk": risk, "risk_margin": margin})))["firing"]
    assert ["may be over" in one["message"] for one in firing] == [True] * fires


def test_a_camera_is_degraded_only_if_its_fault_lasts():
    sound, dark = {"risk": 0.1}, {"risk": 0.1, "diagnosis": "dark"}
    join = play(Join(10**4), (300, sound), (100, dark), (300, sound))
    assert results(join)["alerts"] == []
    assert "look dark" in results(play(join, (300, dark)))["firing"][0]["message"]
    assert states(play(join, (300, sound)).totals.alerts) == [
        ("degraded", "firing"),
        ("degraded", "resolved"),
    ]


def test_a_camera_whose_footage_is_all_damaged_is_listed_until_it_mends():
    join = Join(10**4)
    for _ in range(9):
        say(join, Skip(reason="damaged"))
    assert [(one["sensor"], one["state"]) for one in results(join)["sensors"]] == [
        ("cam", "unreadable")
    ]
    assert states(play(join, (1, {})).totals.alerts) == [
        ("unreadable", "firing"),
        ("unreadable", "resolved"),
    ]


@pytest.mark.parametrize(
    ("gap", "listening", "silent"),
    [(1, (0, 500), True), (1, (0, 350), False), (240, (0, 500), False), (1, (400, 500), False)],
)
def test_silence_goes_by_the_cameras_pace_and_by_a_worker_that_listens(gap, listening, silent):
    alerts, worker = AlertLog(), Pulse(listening=listening)
    for heard in (100, 100, 501):
        alerts.check_silence("cam", SensorActivity(heard=heard, gap=gap), worker, 300)
    assert states(alerts) == [("silent", "firing"), ("silent", "resolved")] * silent


@pytest.mark.parametrize("pulse", [Pulse(quiet=21), Pulse(stalled=301)])
def test_a_role_that_is_dead_or_hung_in_many_partitions_is_one_alert(pulse):
    alerts = AlertLog()
    for own in (Pulse(), pulse, pulse, Pulse()):
        alerts.check_role("worker", dict.fromkeys(range(6), own), 1000)
    assert states(alerts) == [("worker_stopped", "firing"), ("worker_stopped", "resolved")]
