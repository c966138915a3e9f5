"""The conformance suite, users' own methods, and how a method is named."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import ROOT, TINY, assert_refused, cli
from stream_tta import (
    Adapter,
    ConformSettings,
    ModelSettings,
    PrepareSettings,
    RunSettings,
    UsageError,
    conform,
    prepare,
    run,
)
from stream_tta.methods import METHODS, augmentation
from stream_tta.methods.choice import find_method
from stream_tta.models.bundle import load_bundle

OWN = "python:own_methods:Jitter"


def failed(method):
    return {
        check
        for check, fault in conform(ConformSettings(method=method, bundle=TINY)).items()
        if fault
    }


@pytest.mark.parametrize("method", [*METHODS, "dplot+views=all", "sar+trains=blocks", OWN])
def test_every_method_conforms(method, monkeypatch):
    monkeypatch.setattr(augmentation, "VIEWS", 2)  # for time. The transcriptions have all 32
    assert failed(method) == set()


@pytest.mark.parametrize(
    ("method", "checks"),
    [
        ("Nesterov", set()),
        ("Scribbles", {"inputs are unmodified"}),
        ("HidesItsOptimiser", {"resumed equals uninterrupted"}),
        ("OutlivesAReset", {"reset equals fresh"}),
        ("LearnsWhenAsked", {"predicting learns nothing"}),
        ("DividesByZero", {"one image does no harm", "identical images do no harm"}),
        ("Overreacts", {"one image does no harm"}),
    ],
)
def test_each_mistake_fails_its_own_check(method, checks):
    assert failed(f"python:own_methods:{method}") == checks


def test_the_command_fails_and_says_what_to_do():
    result = cli(
        "conform",
        method="python:own_methods:DrawsGlobally",
        bundle=TINY,
        cwd=ROOT / "tests/support",
    )
    assert result.returncode == 1
    assert "ok      inputs are unmodified" in result.stdout
    assert "FAILED  equal seeds give equal outputs: the answer differs" in result.stdout
    assert "new_generator" in result.stdout
    assert_refused(cli("conform", method="rmtt"), "Did you mean 'rmt'")


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_a_users_method_runs_with_its_options_and_seed(eager, mode, tmp_path):
    settings = {"bundle": TINY, "data": "sample", "per_segment": 20, "batch_size": 32}
    results = run(
        RunSettings(**settings, method=f"{OWN}+rate=2e-3", mode=mode, seed=3, out=tmp_path)
    )
    made = results["manifest"]
    assert (made["method_settings"], made["method_seed"], made["seed"]) == ({"rate": 0.002}, 3, 3)
    assert results["sensors"][0]["model_version"] > 0


@pytest.mark.parametrize("needy", [{"mode": "live"}, {"clean": "sample"}])
def test_what_needs_a_copy_of_the_model_refuses_a_method_with_none(needy, tmp_path):
    settings = {"bundle": TINY, "data": "sample", "method": "python:own_methods:Nesterov"}
    with pytest.raises(UsageError, match="names none in start"):
        run(RunSettings(**settings, **needy, out=tmp_path))


def test_prepare_serves_the_methods_that_it_is_given(tmp_path):
    quick = {
        "source": "sample",
        "blocks": "1",
        "warmup_samples": 0,
        "input_size": 8,
        "out": tmp_path,
    }
    prepare(PrepareSettings(**quick, model="sample", methods=f"tent,{OWN}"))
    bundle = load_bundle(str(tmp_path), torch.device("cpu"))
    assert 0 < find_method("python:own_methods:Scribbles").build(bundle).prepared["brightness"] < 1
    for method, fix in (
        ("eata", "needs its Fisher weights from source data"),
        ("rmt", "with --source"),
        ("dplot+threshold=0.5", "no block scores"),
    ):
        with pytest.raises(UsageError, match=fix):
            Adapter(ModelSettings(bundle=str(tmp_path), method=method))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("dplot+consistancy=off", "Did you mean 'consistency'"),
        ("dplot+consistency", r"as \+consistency=VALUE"),
        ("dplot+views=pair+views=all", "one value"),
        ("dplot+consistency=perhaps", "boolean"),
        ("dplot+threshold=1", "less than 1"),
        ("tent+adam-rate=nan", "finite"),
        ("tent+threshold=0.5", r"needs \+trains=blocks"),
        ("tent+trains=layer1", "Did you mean 'layer1.0'"),
        ("eata+trains=layer3.0", "no Fisher weight for layer3.0"),
        ("bn+rate=1", "no options"),
        ("tent,dplot", "Give one"),
        ("../tent", "Give one"),
        ("python:own_methods", "incomplete"),
        ("python:no_such_module:Mine", "ModuleNotFoundError"),
        ("python:own_methods:Settings", "subclass of stream_tta.Method"),
        ("python:own_methods:Unfinished", "must define predict"),
        ("python:own_methods:NeverSteps", "must define step"),
        ("python:own_methods:CountsPlainly", "Keep a number in a tensor"),
        ("python:own_methods:PreparesAnInstance", "@classmethod"),
        ("python:own_methods:Dplot", "another name"),
    ],
)
def test_a_mistake_in_a_method_is_named(spec, cause):
    with pytest.raises(UsageError, match=cause):
        Adapter(ModelSettings(bundle=TINY, method=spec))


@given(
    st.permutations(["consistency=false", "warm_up = no", "threshold=.90", "ensemble=on"]),
    st.sampled_from(["dplot", "DPLOT", " dplot "]),
)
def test_spellings_that_mean_the_same_have_one_name(options, name):
    choice = find_method("+".join([name, *options]))
    assert choice.name == "dplot+threshold=0.9+consistency=off+warm-up=off"
    assert find_method(choice.name) == choice
