"""The command that a report gives repeats its run, whatever the flags."""

import shlex
import sys

import pytest

from stream_tta import RunSettings, cli
from stream_tta.commands import run
from stream_tta.settings.base import as_command

FOOTAGE = {"footage": "a b", "labels": "l.csv", "region": ["0,0,8,8", "a=1,1,4,4"], "fps": 2.5}
FOOTAGE |= {"sensor": "-a", "bit_depth": 12}
STREAM = {"data": "sample", "scenario": "gradual", "per_segment": 3, "sensors": 2, "laps": 2}
STREAM |= {"size": 32, "clean": "sample", "mode": "batch", "window": 8, "compile": True}
EITHER = {"bundle": "sample", "out": "o", "method": "bn", "from_": "1h", "seed": 3, "threads": 1}
EITHER |= {"batch_size": 8, "device": "cpu", "cache": "c", "error_limit": 9.5, "speed": 2.0}
EITHER |= {"silence_timeout": 9.0, "port": 0, "host": "::1", "allowed_hosts": "a,b", "top_k": 2}
EITHER |= {"learning_rate_scale": 0.5, "precision": "float32", "engine": "torch", "step_size": 2}
EITHER |= {"memory_budget": 9.0, "update_interval": 1.0, "dashboard": True, "thumbnails": False}
EITHER |= {"shadow": True, "flip": False, "class_prior": True, "reuse_memory": True}
EITHER |= {"log_format": "text", "fail_above": 50.0}
BATCHES = {"bundle": "sample", "out": "o", "data": "sample", "frozen": False, "adapt_every": 2}


def test_every_flag_is_tried_but_those_that_it_leaves_out():
    assert RunSettings.model_fields.keys() - (EITHER | FOOTAGE | STREAM | BATCHES).keys() == {
        "config",
        "webhook",
    }


@pytest.mark.parametrize("given", [EITHER | FOOTAGE, EITHER | STREAM, BATCHES])
def test_it_parses_to_the_same_settings(given, monkeypatch):
    settings, parsed = RunSettings(**given), []

    def main(settings: RunSettings) -> None:
        parsed.append(settings)

    monkeypatch.setattr(run, "main", main)
    monkeypatch.setattr(sys, "argv", shlex.split(as_command("run", settings)))
    with pytest.raises(SystemExit) as stopped:
        cli.main()
    assert not stopped.value.code
    assert [one.model_dump() for one in parsed] == [settings.model_dump()]
