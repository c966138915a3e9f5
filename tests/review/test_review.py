"""`review`, and its table's way back through `labels`."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from adapting import CLEAN, TRUTHS, corrupted
from filming import write_images
from harness import assert_refused, cli, read_csv
from in_memory import frame
from joining import answered
from stream_tta import RunSettings, run
from stream_tta.commands.review import ReviewSettings, review
from stream_tta.data.label_table import as_text, read_label_table
from stream_tta.review.sheet import write_sheet


def test_the_pictures_are_the_frames_and_their_labels_are_weighed(line, tmp_path):
    frames = np.concatenate([CLEAN[:500], corrupted(CLEAN[500:600], "contrast")])
    line.send("frames", *[(b"=cam", frame(one, f"{n:04}")) for n, one in enumerate(frames)])
    assert_refused(cli("review", **line.on_kafka, out=tmp_path / "r"), "start 'stream-tta worker'")
    line.start("worker", bundle="sample", method="bn", batch_size=100)
    line.start("evaluator")
    line.wait(lambda: line.status()["answered"] == 600)
    assert_refused(cli("review", **line.on_kafka, out=tmp_path / "r", sensor="cam"), "'=cam'")
    assert cli("review", **line.on_kafka, out=tmp_path / "r", count=120).returncode == 0
    assert_refused(cli("review", **line.on_kafka, out=tmp_path / "r"), "may be filled in")

    with (table := tmp_path / "r/labels.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    numbers = [int(row["id"].lstrip("'")) for row in rows]
    for row, number in zip(rows, numbers, strict=True):
        assert np.array_equal(Image.open(tmp_path / "r" / row["picture"]), frames[number])
        row.update(truth=TRUTHS[number], stands_for=row["stands_for"].replace(".", ","))
    with table.open("w", encoding="utf-16", newline="") as file:  # as a German Excel would
        csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
    assert cli("labels", table, **line.on_kafka).returncode == 0

    status, predictions = line.wait_for_scored(120), line.read("predictions")
    wrong = np.array([one["frozen_label"] for one in predictions]) != TRUTHS[:600]
    low, high = status["estimated_frozen_error_interval"]
    assert low < 100 * wrong.mean() < high < 100 * wrong[numbers].mean()
    assert status["frozen_error"] == pytest.approx(100 * wrong.mean(), abs=6)
    gain = 100 * (wrong.mean() - np.mean([one["label"] for one in predictions] != TRUTHS[:600]))
    low, high = status["gain_interval"]
    assert low < gain < high < low + 15


@pytest.mark.parametrize("name", ["007", "1e5", "3/4", "=a", "'a", "12:30", "Mar-5", "1" * 16])
def test_what_a_spreadsheet_would_change_is_marked_as_text(name):
    assert (as_text(name), as_text("12"), as_text("0001.jpg")) == (f"'{name}", "12", "0001.jpg")


@given(st.text("'=-1e,\"; a", min_size=1, max_size=6).filter(lambda name: name == name.strip()))
def test_any_name_comes_back_from_the_table(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("sheet")
    write_sheet([(answered(name, name, time=0), CLEAN[0], 2.5)], folder)
    (table := folder / "labels.csv").write_bytes(table.read_bytes().replace(b".png,", b".png,3"))
    (row,) = read_label_table(table, None, None)
    assert (row.id, row.sensor, row.truth, row.stands_for) == (name, name, 3, 2.5)


def test_a_runs_folder_is_reviewed_with_no_servers_and_its_labels_are_weighed(tmp_path):
    frames = corrupted(CLEAN[:120], "fog")
    footage = write_images(tmp_path / "gate", frames, [f"={n}.png" for n in range(120)])
    given = {"bundle": "sample", "method": "bn", "footage": str(footage), "sensor": "north"}
    run(RunSettings(**given, out=tmp_path / "run"))
    assert review(ReviewSettings(run=tmp_path / "run", out=tmp_path / "r", count=40)) == 40
    with (table := tmp_path / "r/labels.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        number = int(row["id"].strip("'=.png"))
        assert np.array_equal(Image.open(tmp_path / "r" / row["picture"]), frames[number])
        row["truth"] = TRUTHS[number]
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    results = run(RunSettings(**given, labels=table, out=tmp_path / "again"))
    assert (results["frames"], results["unfair_labels"]) == (40, False)
    low, high = results["estimated_error_interval"]
    labels = [int(row["label"]) for row in read_csv(tmp_path / "again")]
    assert low < 100 * np.mean(labels != TRUTHS[:120]) < high
