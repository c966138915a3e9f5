import csv

import pytest

from stream_tta import UsageError
from stream_tta.data.label_table import as_text, read_label_table
from stream_tta.data.labels import Labels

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
        ("Tür", "007", 0, "fog", 2.5, None, None, None),
        ("Tür", "b.jpg", 1, None, None, None, None, None),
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


@pytest.mark.parametrize(
    "classes", [["-1", "0", "1"], ["1.5", "15", "+"], ["C", "C++", "C#"], ["A-", "A+", "a"]]
)
def test_an_exact_name_wins(classes, tmp_path):
    (path := tmp_path / "a.csv").write_text("id,truth\n" + "".join(f"x,{n}\n" for n in classes))
    assert [row.truth for row in read_label_table(path, "cam", classes)] == [0, 1, 2]
    folders = Labels.from_names("data", classes, None)
    assert folders.for_classes(classes).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["a ", " a", "\ta\t", "' a ", "=1 "])
def test_names_that_review_wrote_come_back_as_they_were(name, tmp_path):
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["id", "sensor", "truth", "picture"], [*[as_text(name)] * 2, 1]]
        )
    assert [(row.id, row.sensor) for row in read_label_table(path, None, None)] == [(name, name)]
