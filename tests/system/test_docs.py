import json
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from dataclasses import fields
from itertools import pairwise
from types import ModuleType

import pytest
from PIL import Image

import surface
from harness import ROOT, TINY, Pipeline
from manual_tables import PAGES, places
from reference_tables import TABLES
from routes import listens
from stream_tta import ConformSettings, ProduceSettings, conform, paper
from stream_tta.cli import main
from stream_tta.corruptions.effects import EFFECTS
from stream_tta.methods import METHODS
from stream_tta.methods.choice import find_method
from stream_tta.reporting import contact_sheet
from stream_tta.scenarios.simulation.plan import read_plan

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(language):
    return [
        b for page in PAGES for b in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for example in examples("python"):
        if "from_model" not in example:  # which test_from_model.py gives a module and runs
            exec(example, scope)
    assert (scope["foggy"].shape, scope["results"]["frames"]) == ((2, 32, 32, 3), 300)


def commands():
    """Those that need only the sample, or the README's pipeline."""
    lines = "".join(examples("sh")).replace("\\\n", "").splitlines()
    found = (shlex.split(line, comments=True) for line in lines if line.startswith("stream-tta "))
    return [words[1:] for words in found if words[1] == "demo" or {"sample", "yard"} & set(words)]


def invoke(words, monkeypatch):
    """In this process, which saves importing torch, and on a stream of a few frames."""
    if words[0] in ("demo", "run", "compare", "produce"):
        simulated = any(word.endswith(".toml") for word in words)
        words = [
            *words,
            *(["--from", "13d 23h"] if simulated else ["--per-segment", "1", "--from", "1.2s"]),
        ]
    if words[0] == "prepare":
        words = [*words, "--blocks", "1", "--warmup-samples", "128", "--input-size", "8"]
    monkeypatch.setattr(contact_sheet, "STILLS", 2)
    monkeypatch.setattr(sys, "argv", ["stream-tta", *words])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit) as ended:
        main()
    assert ended.value.code == 0, words


def test_curl_gets_an_answer_from_the_readmes_server(pipeline, tmp_path, free_port):
    port, (serve, curl) = free_port(), next(e for e in examples("sh") if "curl" in e).splitlines()
    Image.new("RGB", (64, 48)).save(tmp_path / "photo.jpg")
    command = [sys.executable, "-m", "stream_tta", *shlex.split(serve)[1:-1], "--port", port]
    pipeline.launch("serve", list(map(str, command)), tmp_path)
    pipeline.wait(lambda: listens(port))
    printed = subprocess.check_output(shlex.split(curl.replace("8080", str(port))), cwd=tmp_path)
    assert json.loads(printed)["id"] == "0001"


@pytest.mark.parametrize(
    "words", [w for w in commands() if not {"yard", "&"} & set(w)], ids=" ".join
)
def test_the_commands_on_the_sample_run(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAM_TTA_PORT", "0")
    (tmp_path / "producers").symlink_to(ROOT / "producers")
    (own,) = (text for text in examples("python") if "(Method)" in text)
    exec(own, vars(mine := ModuleType("mine")))
    monkeypatch.setitem(sys.modules, "mine", mine)
    invoke(words, monkeypatch)
    if "--out" in words:
        assert (tmp_path / words[words.index("--out") + 1]).exists()


def test_the_commands_of_the_readmes_pipeline_run(kafka, own_redis, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for setting, value in {"KAFKA": kafka, "REDIS": own_redis.url, "PORT": "0"}.items():
        monkeypatch.setenv(f"STREAM_TTA_{setting}", value)
    first = {words[0]: words for words in reversed(commands()) if "yard" in words}
    with Pipeline(kafka, own_redis.url, "yard", tmp_path) as pipeline:
        roles = [
            pipeline.launch(role, [sys.executable, "-m", "stream_tta", *first[role][:-1]])
            for role in ("worker", "evaluate", "dashboard")
        ]
        invoke(first["produce"], monkeypatch)
        pipeline.wait_for_scored(3)
        first["sensor"][2] = "sensor-0"  # which is the name that `produce` gives
        for command in ("status", "report", "sensor"):
            invoke(first[command], monkeypatch)
        for role in roles:
            pipeline.stop(role)
    assert "3 of 3 frames scored" in capsys.readouterr().out
    assert (tmp_path / "yard.html").exists()


def test_the_example_method_conforms(tmp_path, monkeypatch):
    (example,) = (text for text in examples("python") if "(Method)" in text)
    (tmp_path / "example_method.py").write_text(example)
    monkeypatch.syspath_prepend(tmp_path)
    assert not any(
        conform(ConformSettings(method="python:example_method:Confident", bundle=TINY)).values()
    )


def test_the_papers_commands_name_real_methods_and_every_published_row():
    (script,) = (text for text in examples("sh") if "table4" in text)
    echo = 'stream-tta() { printf "%s\\n" "$@"; }\n'
    words = subprocess.check_output(["bash", "-c", echo + script], text=True).split()
    lists = [after for word, after in pairwise(words) if word == "--methods"]
    methods = {find_method(m).name for one in lists for m in one.strip(",").split(",")}
    assert methods >= {row[3] for row in paper.published_rows()}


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
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="ignore"), re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings),
        ]


def test_every_flag_exists():
    ours = {flag for flags in surface.commands().values() for flag in flags}
    for page in PAGES:
        text = re.sub(r"(curl|docker|pip) [^`\n]*", "", page.read_text())
        assert set(FLAG.findall(text)) - ours <= {"--help", "--no-"}, page.name


def test_each_flag_is_one_of_its_own_commands():
    known, text = surface.commands(), "\n".join(page.read_text() for page in PAGES)
    names = "|".join(sorted(known, key=len, reverse=True))
    uses = re.findall(rf"(?:stream-tta |`)({names}) ([^`#\n]*)", text.replace("\\\n", ""))
    assert len(uses) > 50
    wrong = [(name, f) for name, rest in uses for f in FLAG.findall(rest) if f not in known[name]]
    assert wrong == []


@pytest.mark.parametrize("name", TABLES)
def test_a_generated_table_is_current(name):
    """If not, run `make docs`."""
    assert places(name).findall((ROOT / "docs/reference.md").read_text()) == [
        TABLES[name]() + "\n\n"
    ]


def test_no_table_is_empty_and_the_manual_can_be_read_in_an_hour_or_so():
    text = "".join(page.read_text() for page in PAGES)
    assert re.findall(r"<!-- (.*) -->\n<!-- end", text) == []
    assert len(text.split()) <= 22_000
