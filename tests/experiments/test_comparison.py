import csv
import json
from statistics import mean, stdev

import pytest
from PIL import Image
from rich.console import Console

from harness import TINY, assert_refused, cli, read_csv
from stream_tta import CompareSettings, RunSettings, UsageError, compare, paper, run
from stream_tta.corruptions import BENCHMARK
from stream_tta.reporting.comparison import Row, print_comparison

SMALL = {"bundle": TINY, "data": "sample", "per_segment": 6}


def table(folder):
    with (folder / "table.csv").open(newline="") as file:
        return {row.pop("method"): row for row in csv.DictReader(file)}


def test_methods_and_seeds_are_run_on_identical_frames_and_tabulated(tmp_path):
    result = cli(
        "compare", **SMALL, methods="bn, roid+source_share=0.1,", seeds="1,3", out=tmp_path
    )
    assert result.returncode == 0, result.stderr
    roid = tmp_path / "roid+source-share=0.1"

    def frames(folder):
        return [(r["id"], r["domain"], r["truth"], r["frozen_label"]) for r in read_csv(folder)]

    assert frames(roid / "seed-1") == frames(tmp_path / "bn/seed-1") != frames(roid / "seed-3")
    alone = [
        run(RunSettings(**SMALL, method=roid.name, seed=s, out=tmp_path / "x")) for s in (1, 3)
    ]
    assert read_csv(tmp_path / "x") == read_csv(roid / "seed-3")
    errors = [one["error"] for one in alone]
    results, row = json.loads((roid / "results.json").read_text()), table(tmp_path)[roid.name]
    assert results["error"] == float(row["mean"]) == mean(errors)
    assert results["spread"] == float(row["spread"]) == stdev(errors) > 0
    assert list(row) == [*BENCHMARK, "mean", "spread", "frames/s"]
    assert float(row["fog"]) == mean(one["domains"][9]["error"] for one in alone)
    markdown = (tmp_path / "table.md").read_text()
    assert f"| {mean(errors):.1f} | {stdev(errors):.1f} |" in markdown
    assert "not an official archive" in markdown
    assert f"{mean(errors):.1f}" in result.stdout
    assert "…" not in result.stdout
    speeds = {name: float(own["frames/s"]) for name, own in table(tmp_path).items()}
    assert f"{max(speeds, key=speeds.get)} is the fastest" in markdown
    colours = {
        colour for _, colour in Image.open(tmp_path / "error.png").convert("RGB").getcolors(2**20)
    }
    assert {(0x1F, 0x77, 0xB4), (0xFF, 0x7F, 0x0E)} <= colours


def test_a_stopped_comparison_goes_on_and_takes_more_rows(tmp_path):
    begun = []

    def watch(results):
        made = results["manifest"]["method"], results["manifest"]["seed"]
        begun.extend({made} - {*begun})
        if stop and made == ("tent", 0):
            raise KeyboardInterrupt

    stop = True
    with pytest.raises(KeyboardInterrupt):
        compare(CompareSettings(**SMALL, methods="bn,tent", out=tmp_path), watch)
    assert [path.name for path in tmp_path.iterdir()] == ["bn"]
    stop, begun[:] = False, []
    averages = compare(
        CompareSettings(**SMALL, methods="bn,tent", seeds="0,1", out=tmp_path), watch
    )
    assert begun == [("tent", 0), ("bn", 1), ("tent", 1)]
    assert list(averages) == list(table(tmp_path)) == ["bn", "tent"]

    with pytest.raises(UsageError, match="--per-segment is 6, not 7"):
        compare(CompareSettings(**SMALL | {"per_segment": 7}, methods="source,bn", out=tmp_path))
    assert not (tmp_path / "source").exists()
    (tmp_path / "bn/seed-1/results.json").write_text("{")
    with pytest.raises(UsageError, match="Delete it"):
        compare(CompareSettings(**SMALL, methods="bn", seeds=[1], out=tmp_path))


def test_only_live_runs_are_told_apart_by_the_class_prior_and_the_policy(tmp_path, policy):
    def again(mode, **given):
        return compare(
            CompareSettings(**SMALL, methods="bn", mode=mode, out=tmp_path / mode, **given)
        )

    assert again("batch", class_prior=True) == again("batch")
    again("live")
    with pytest.raises(UsageError, match="--class-prior is False, not True"):
        again("live", class_prior=True)
    policy(most_share=0.5)
    with pytest.raises(UsageError, match="whose policy is"):
        again("live")


def test_a_method_that_harms_a_class_is_named_with_it(tmp_path):
    given = {"bundle": "sample", "data": "sample", "scenario": "correlated", "per_segment": 100}
    (results,) = compare(
        CompareSettings(**given, methods="bn", batch_size=10, out=tmp_path)
    ).values()
    harmed = [one["name"] for one in results["classes"] if one["harmed"]]
    assert 0 < len(harmed) < len(results["classes"]) == 10
    assert "bn: Adaptation is clearly worse on" in (tmp_path / "table.md").read_text()


def test_a_mistake_in_any_row_is_named_before_the_first_runs(tmp_path):
    result = cli("compare", **SMALL, methods="bn,tent+trains=stem", out=tmp_path / "out")
    assert_refused(result, "'stem'")
    assert not (tmp_path / "out").exists()


def test_a_gradual_table_has_the_levels_and_the_papers_row_where_it_is_due(tmp_path, monkeypatch):
    monkeypatch.setattr(paper, "departure", lambda run, _: None if run["method"] == "bn" else "why")
    monkeypatch.setattr(paper, "figures_for", lambda _: {"levels 1-5": 13.7, "level 5": 20.4})
    settings = SMALL | {"per_segment": 1, "scenario": "gradual", "frozen": False}
    averages = compare(CompareSettings(**settings, methods="source,bn", out=tmp_path))
    rows = table(tmp_path)
    assert list(rows) == ["source", "bn", "bn (paper)"]
    assert float(rows["bn"]["level 5"]) == averages["bn"]["levels"]["5"]["error"]
    assert (rows["bn (paper)"]["level 5"], rows["bn (paper)"]["frames/s"]) == ("20.4", "")
    console = Console(record=True, width=200)
    print_comparison([Row(*item) for item in averages.items()], console)
    assert "No published figure is shown for source: why." in console.export_text()
