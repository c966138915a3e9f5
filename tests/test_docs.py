import re
import tomllib

import pytest

from harness import ROOT
from stream_tta import ProduceSettings, settings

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


def test_the_settings_file_is_accepted(tmp_path):
    (example,) = examples("toml")
    (tmp_path / "s.toml").write_text(example)
    assert ProduceSettings(config=tmp_path / "s.toml").sensors == tomllib.loads(example)["sensors"]


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]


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
        "--full",
        "--part",
    }
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", page.read_text())) <= ours | others
