import re
import subprocess
import tomllib
from dataclasses import fields
from itertools import pairwise

import pytest

from harness import ROOT
from stream_tta import ConformSettings, ProduceSettings, conform, paper, settings
from stream_tta.corruptions.effects import EFFECTS
from stream_tta.methods import METHODS
from stream_tta.methods.choice import find_method
from stream_tta.scenarios.simulation.plan import read_plan

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(language):
    return [
        b for page in PAGES for b in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for example in examples("python"):
        exec(example, scope)
    assert (scope["foggy"].shape, scope["results"]["frames"]) == ((2, 32, 32, 3), 300)


def test_the_example_method_conforms(tmp_path, monkeypatch):
    (example,) = (text for text in examples("python") if "(Method)" in text)
    (tmp_path / "example_method.py").write_text(example)
    monkeypatch.syspath_prepend(tmp_path)
    assert not any(conform(ConformSettings(method="python:example_method:Confident")).values())


def test_the_papers_commands_name_real_methods_and_every_published_row():
    (script,) = (text for text in examples("sh") if "table4" in text)
    echo = 'stream-tta() { printf "%s\\n" "$@"; }\n'
    words = subprocess.check_output(["bash", "-c", echo + script], text=True).split()
    lists = [after for word, after in pairwise(words) if word == "--methods"]
    methods = {find_method(m).name for one in lists for m in one.strip(",").split(",")}
    assert methods >= {row[3] for row in paper._rows()}


def test_every_option_is_in_the_manual():
    page = (ROOT / "docs/methods.md").read_text()
    options = {field.name for m in METHODS.values() if m.settings for field in fields(m.settings)}
    assert {name for name in options if f"`{name.replace('_', '-')}`" not in page} == set()


def test_the_example_scenario_is_accepted_and_every_effect_is_in_the_manual(tmp_path):
    (example,) = (text for text in examples("toml") if "[[effects]]" in text)
    (tmp_path / "s.toml").write_text(example)
    assert len(read_plan(tmp_path / "s.toml", None).effects) == example.count("[[effects]]")
    page = (ROOT / "docs/scenarios.md").read_text()
    assert re.search(".*?".join(f"`{name}`" for name in EFFECTS), page, re.S)


def test_the_settings_file_is_accepted(tmp_path):
    (example,) = (text for text in examples("toml") if "[[effects]]" not in text)
    (tmp_path / "s.toml").write_text(example)
    assert ProduceSettings(config=tmp_path / "s.toml").sensors == tomllib.loads(example)["sensors"]


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings),
        ]


@every_page
def test_every_flag_exists(page):
    classes = [
        c
        for c in vars(settings).values()
        if isinstance(c, type) and issubclass(c, settings.Settings)
    ]
    ours = {settings.flag(name) for cls in classes for name in cls.model_fields}
    others = {
        "--help",
        "--json",
        "--no-frozen",
        "--no-flip",
        "--no-class-prior",
        "--build",
        "--profile",
        "--scale",
        "--rm",
        "--no-deps",
        "--full",
        "--part",
    }
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", page.read_text())) <= ours | others
