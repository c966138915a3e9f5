"""Alerts on their way to the log, the events, `status`, a webhook and Prometheus."""

import os
import re
import subprocess
import time
from types import SimpleNamespace

import pytest

import system_packages
from adapting import CLEAN
from harness import ROOT, cli
from in_memory import frame
from routes import scrape
from stream_tta import EvaluateSettings, RunSettings, UsageError, run
from stream_tta.evaluator.totals import Totals
from stream_tta.feeds.store import Pulse
from stream_tta.monitoring.alert_watch import AlertWatch
from stream_tta.transport.receipts import read_receipt
from webhook import webhook


def kinds(alerts):
    return sorted((one["kind"], one["sensor"], one["state"]) for one in alerts)


def test_each_alert_arrives_through_a_failing_webhook_and_a_killed_evaluator(line, free_port):
    dimming = [(b"dim", frame(one)) for one in (*CLEAN[:300], *CLEAN[300:700] // 6)]
    line.send("frames", *dimming, *[(b"junk", b"?")] * 6)
    line.start("worker", bundle="sample", method="source", batch_size=50, snapshot_interval=1)
    with webhook(503) as hook:
        given = {"webhook": hook.url, "silence_timeout": 5, "metrics_port": (port := free_port())}
        first = line.start("evaluator", **given)
        line.wait(lambda: hook.refused and len(line.status()["firing"]) == 5)
        assert line.status()["answered"] == 700
        first.kill()
        hook.status = 200
        second = line.start("evaluator", **given)
        line.wait(lambda: len(hook.taken) >= 5)
        assert hook.taken[0] == hook.refused[0]
        expected = [("degraded", "dim"), ("error", "dim"), ("silent", "dim")]
        expected += [("silent", "junk"), ("unreadable", "junk")]
        assert kinds(hook.taken[:5]) == [(*one, "firing") for one in expected]
        shown = [s.labels for s in scrape(port) if s.name == "stream_tta_evaluator_alert"]
        assert sorted((one["kind"], one["sensor"]) for one in shown) == expected
        rules = (ROOT / "deploy/prometheus-rules.yml").read_text()
        assert set(re.findall(r"stream_tta_evaluator\w+", rules)) <= {s.name for s in scrape(port)}
        assert "ALERT." in (printed := cli("status", **line.servers).stdout)
        assert re.search(r"dim +silent +dark", printed)

        line.send(
            "frames", *[(name, frame(one)) for one in CLEAN[:500] for name in (b"dim", b"junk")]
        )
        line.wait(lambda: {(*one, "resolved") for one in expected} <= set(kinds(hook.taken)))
        ids = {one["id"] for one in hook.taken}
        assert len(ids) == len(hook.taken)
    line.wait(lambda: ids <= {one["alert"]["id"] for one in line.read("events") if "alert" in one})
    assert ids <= {one["id"] for one in line.status()["alerts"]}
    line.wait(lambda: line.status()["answered"] == 1700)
    assert read_receipt(line.cluster, 0).offset == 1706
    logs = first.log.read_text() + second.log.read_text()
    assert ("look dark" in logs, "status 503" in logs, "s3cret" in logs) == (True, True, False)


def test_a_run_alerts_at_its_scenarios_limit_and_keeps_the_address_to_itself(tmp_path):
    (scenario := tmp_path / "s.toml").write_text(
        "duration = '1000s'\nframe_rate = '1/s'\nerror_limit = 30\n[[effects]]\n"
        "effect = 'contrast'\n"
        "severity = { curve = 'steps', times = ['0s', '100s', '400s'], values = [0, 5, 0] }\n"
    )
    given = {"bundle": "sample", "data": "sample", "method": "source", "batch_size": 50}
    with webhook() as hook:
        found = run(RunSettings(**given, scenario=str(scenario), webhook=hook.url, out=tmp_path))
    assert kinds(hook.taken) == kinds(found["alerts"])
    assert [state for _, _, state in kinds(hook.taken)] == ["firing", "resolved"] * 2
    assert "limit of 30%" in hook.taken[0]["text"]
    assert not any(b"s3cret" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


def test_a_webhook_that_is_no_address_is_refused_unquoted():
    with pytest.raises(UsageError, match=r"^Cannot use --webhook: give an address"):
        EvaluateSettings(name="yard", webhook="hooks.example/s3cret")


def test_promtool_accepts_the_rules_and_they_fire_when_they_should():
    if not (promtool := system_packages.promtool()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Missing promtool")
    files = {
        "check": "deploy/prometheus-rules.yml",
        "test": "tests/monitoring/prometheus-rules-test.yml",
    }
    for action, file in files.items():
        done = subprocess.run(
            [promtool, action, "rules", ROOT / file], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_an_outage_of_redis_is_not_taken_for_a_stopped_role():
    ledger = SimpleNamespace(totals={0: Totals()})
    watch, stale = AlertWatch(ledger, [], (None, "yard", 1), 300), {0: Pulse(quiet=60)}
    watch._check({"worker": stale, "evaluator": stale}, {0: {}}, began=time.time() - 60)
    told = [(one.kind, one.state) for one in ledger.totals[0].alerts.latest]
    assert told == [("redis_down", "firing"), ("redis_down", "resolved")]
