"""Labels as they really come: few, late, twice, corrected, and out of a spreadsheet."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from stream_tta import UsageError
from stream_tta.dashboard.tables import results_report
from stream_tta.data.label_table import read_label_table
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.store import TotalsStore
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Label
from test_join import fed, label, prediction, results


def scores(join):
    found = results(join)
    domains = {d.pop("domain"): d for d in found["domains"]}
    return found["frames"], found["error"], found["frozen_error"], domains


@given(st.integers(0, 2**32))
def test_only_each_frames_last_label_counts_whenever_the_others_came(seed):
    rng = random.Random(seed)
    answers = [prediction(n, n, answer=rng.randrange(2)) for n in range(400)]
    drafts = [(rng.randrange(400), "s", rng.randrange(2), rng.choice("ab")) for _ in range(500)]
    last = {draft[0]: draft for draft in drafts}
    expected = fed(Join(1000), answers + [label(n, *d) for n, d in enumerate(last.values())])

    sides = [iter(label(n, *d) for n, d in enumerate(drafts)), iter(answers)]
    join = fed(Join(1000), [next(sides[side]) for side in rng.sample([0] * 500 + [1] * 400, 900)])
    assert scores(join) == scores(expected)
    found = results(join)
    assert found["repeated_labels"] + found["corrected_labels"] == 500 - len(last)
    assert (found["coverage"], found["waiting_labels"]) == (len(last) / 4, 0)


def test_a_late_correction_lands_in_its_frames_window_after_a_restart(redis_client, name):
    join = fed(Join(5000), [r for n in range(1000) for r in (prediction(n, n), label(n, n))])
    store = TotalsStore(redis_client, name)
    store.save(0, store.pack(join))
    join = store.load(0, 5000)

    def correct(offset, frame):
        value = Label(id=str(frame), truth=1).pack()  # with no domain, so the first label's stands
        join.feed(Topic.LABELS, Incoming(0, offset, b"s", value, 0))
        (domain,) = results(join)["domains"]
        return domain["frames"], domain["error"], domain["rolling_error"]

    assert correct(1000, 10) == (1000, 0.1, 0)
    assert correct(1001, 990) == correct(1002, 990) == (1000, 0.2, 0.2)
    assert (results(join)["corrected_labels"], results(join)["repeated_labels"]) == (2, 1)


def test_the_horizon_bounds_what_is_kept_for_corrections():
    join = fed(Join(50), [r for n in range(500) for r in (prediction(n, n), label(n, n))])
    assert len(join.scored) == 50
    fed(join, [label(500, 0, truth=1)] + [prediction(n, n) for n in range(500, 600)])
    assert (results(join)["error"], results(join)["unmatched_labels"]) == (0, 1)


def test_an_id_that_is_used_again_belongs_to_the_new_frame():
    join = Join(1000)
    for lap in (0, 1):
        fed(join, [label(10 * lap + n, n, truth=lap) for n in range(10)])
        fed(join, [prediction(10 * lap + n, n, answer=lap) for n in range(10)])
    found = results(join)
    assert (found["frames"], found["error"], found["corrected_labels"]) == (20, 0, 0)


def test_late_labels_for_forgotten_frames_do_not_hold_up_those_behind_them():
    join = fed(Join(200), [prediction(n, n) for n in range(400)])
    for n in range(400):
        assert not join.labels_ahead
        value = Label(id=str(n), truth=0, late=True).pack()
        join.feed(Topic.LABELS, Incoming(0, n, b"s", value, 0))
    assert results(join)["frames"] == 201


def test_no_labels_is_unknown_and_a_few_give_a_wide_interval():
    join = fed(Join(1000), [prediction(n, n, answer=int(n % 5 == 0)) for n in range(200)])
    found, console = results(join), Console(width=120)
    assert (found["error"], found["error_interval"], found["coverage"]) == (None, None, 0)
    with console.capture() as capture:
        console.print(results_report(found))
    assert capture.get().count("unknown") == 2
    found = results(fed(join, [label(n, n) for n in range(10)]))
    assert (found["error"], found["sensors"][0]["coverage"]) == (20, 5)
    assert found["error_interval"] == pytest.approx([5.67, 50.98], abs=0.01)


CLASSES = ["cat", "café au lait"]
PLAIN = "id,sensor,truth,domain,severity\n007,Tür,0,fog,2.5\nb.jpg,Tür,café au lait,,\n"


def read(tmp_path, content, sensor=None, classes=CLASSES):
    (tmp_path / "l.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row[1:] for row in read_label_table(tmp_path / "l.csv", sensor, classes)]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("cp1252"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", ";").replace("2.5", "2,5").replace("\n", "\r\n"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Labels of March\n\n" + PLAIN + ",,,,\nc.jpg,Tür,,,\n",
        ' Severity, ID ,Label,notes,Sensor,domain\n2.5, "007",0.0,"a, b",Tür,fog\n'
        ",b.jpg,Café-au-lait,,Tür",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == [
        ("Tür", "007", 0, "fog", 2.5),
        ("Tür", "b.jpg", 1, None, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column 'id'"),
        ("a,s,0\n", "no column 'id'"),
        ("id,truth\na,0\n", "give --sensor"),
        ("id,sensor,label,class\na,s,0,1\n", "two columns for the truth"),
        ("id,sensor,truth\n", "no row with a truth"),
        ("id,sensor,truth\na,s,0\nb,s,kat\n", "line 3: Unknown class 'kat'. Did you mean 'cat'"),
        ("id,sensor,truth\na,s,2\n", "line 2: there is no class 2"),
        ("id,sensor,truth\na,s,-1\n", "line 2: Unknown class"),
        ("id,sensor,truth\na,s,0,5\n", "more cells"),
        ("id,sensor,truth\n,s,0\n", "no id"),
        ("id,sensor,truth\n1.23E+12,s,0\n", "rounded"),
        ("id,sensor,truth,severity\na,s,0,high\n", "severity 'high'"),
        ('id,sensor,truth\n"a,s,0\n', "Cannot read"),
        (b"PK\x03\x04\x00\x00\x81", "Give a CSV file"),
    ],
)
def test_a_mistake_in_a_table_is_named(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, content)


def test_a_fraction_is_no_class_and_a_lone_accent_is_text(tmp_path):
    with pytest.raises(UsageError, match=r"Unknown class '1\.5'"):
        read(tmp_path, "id,truth\na,1.5\n", "s", [str(n) for n in range(20)])
    content = "id,sensor,truth\n" + "a,é,0\n" * 20
    assert read(tmp_path, content.encode("cp1252")) == read(tmp_path, content)
