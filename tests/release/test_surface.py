"""A program written against the first release goes on working.

fixtures/v1/surface.json is what surface.py read from that release. It is never made again.
"""

import json

import pytest
import surface

from harness import ROOT

RELEASED = json.loads((ROOT / "tests/fixtures/v1/surface.json").read_text())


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
    assert {field: now[field] for field in then} == then
    assert surface.REQUIRED not in [now[field] for field in now.keys() - then]


def test_the_other_attributes_exist(python):
    assert set(RELEASED["python"]["attributes"]) <= set(python["attributes"])


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_has_its_flags_and_defaults(name, commands):
    then, now = RELEASED["commands"][name], commands[name]
    assert {flag: now[flag] for flag in then} == then
    assert surface.REQUIRED not in [now[flag][1] for flag in now.keys() - then]
