"""A program that follows the last release's manual goes on working.

fixtures/v2/surface.json is what surface.py read from that release, as far as its manual and its
--help show it. What was required may gain a default.
"""

import json
from urllib.request import urlopen

import pytest

import surface
from harness import ROOT
from routes import served

RELEASED = json.loads((ROOT / "tests/fixtures/v2/surface.json").read_text())
NEW_DEFAULTS = {
    "mode": ("batch", "live"),
    "class_prior": (True, False),
    "precision": ("float32", "auto"),
}
REMOVED = {"pinned", "--pinned", "training_stream", "--training-stream"}
"""CHANGELOG.md has the upgrade step for each."""


def today(name, default):
    """What a default of then is now."""
    then, now = NEW_DEFAULTS.get(name.lstrip("-").removeprefix("no-").replace("-", "_"), (0, 0))
    return repr(now) if default == repr(then) else default


@pytest.fixture(scope="module")
def python():
    return surface.python_names()


@pytest.fixture(scope="module")
def commands():
    return surface.commands()


@pytest.mark.parametrize("name", RELEASED["python"]["signatures"])
def test_a_function_takes_its_arguments_as_before(name, python):
    then, now = RELEASED["python"]["signatures"][name], python["signatures"][name]
    assert now[: len(then)] == then
    assert surface.REQUIRED not in [default for _, _, default in now[len(then) :]]


@pytest.mark.parametrize("name", RELEASED["python"]["fields"])
def test_a_class_has_its_fields_and_defaults(name, python):
    then, now = RELEASED["python"]["fields"][name], python["fields"][name]
    for field in then.keys() - REMOVED:
        assert today(field, then[field]) in (now[field], surface.REQUIRED)
    assert surface.REQUIRED not in [now[field] for field in now.keys() - then]


def test_the_other_attributes_exist(python):
    assert set(RELEASED["python"]["attributes"]) <= set(python["attributes"])


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_has_its_flags_and_defaults(name, commands):
    then, now = RELEASED["commands"][name], commands[name]
    for flag in then.keys() - REMOVED:
        kind, default = then[flag]
        assert kind == now[flag][0]
        assert today(flag, default) in (now[flag][1], surface.REQUIRED)
    assert surface.REQUIRED not in [now[flag][1] for flag in now.keys() - then]


def test_the_routes_the_metrics_and_the_keys_exist(line, free_port):
    ports = {role: free_port() for role in RELEASED["routes"]}
    model = {"bundle": "sample", "mode": "live", "batch_size": 8, "snapshot_interval": 0.2}
    line.start("worker", **model, eager=True, metrics_port=ports["worker"])
    line.start("evaluator", metrics_port=ports["evaluator"])
    line.produce(data="sample", scenario="reset-each-shift", per_segment=20, sensors=1)
    line.wait_for_scored(300)

    def keys():
        return {
            key.decode().rpartition(":")[2]: line.redis.type(key).decode()
            for key in line.redis.scan_iter()
        }

    def metrics(role):
        with urlopen(f"http://127.0.0.1:{ports[role]}/metrics") as response:
            return surface.metrics(response.read().decode())

    line.wait(lambda: keys().items() >= RELEASED["redis_keys"].items(), 20)
    for role, then in RELEASED["metrics"].items():
        line.wait(lambda r=role, t=then: all({*metrics(r).get(n, ())} >= {*t[n]} for n in t), 20)
    with served(ports["dashboard"], **line.servers):
        for role, routes in RELEASED["routes"].items():
            for route, kind in routes.items():
                with urlopen(f"http://127.0.0.1:{ports[role]}{route}") as response:
                    assert response.headers.get_content_type() == kind
