"""Which frames the rows of a table of labels belong to."""

import pytest

from filming import CLASSES, numbered, play, write_images, write_video
from harness import TINY
from stream_tta import UsageError
from stream_tta.models.manifest import locate_bundle, read_manifest


@pytest.fixture(scope="module")
def truths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yard")
    times = [f"2026:05:01 14:3{n}:00" for n in range(4)]
    write_images(folder / "gate", numbered(4), [f"00{n + 7}.jpg" for n in range(4)], times)
    write_video(folder / "dock.mp4", numbered(10))
    write_images(folder / "roof", numbered(2))
    for day in ("monday", "tuesday"):
        write_images(folder / "shed" / day, numbered(1), ["1.jpg"])

    def read(text):
        (folder / "labels.csv").write_text(text)
        bundle = read_manifest(locate_bundle(TINY))
        shots = play(folder, labels=folder / "labels.csv", bundle=bundle)
        return {f"{s.sensor} {s.id}": s.truth for s in shots if s.truth is not None}

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,sensor,truth\n008.jpg,gate,3",
        f"File;Camera;Label\r\n008.JPG;Gate;{CLASSES[3]}\r\n",
        "id,truth\ngate\\008.jpg,3",
        "id,sensor,truth\n8,gate,3",
        "frame,sensor,truth\n1,gate,3",
        "id,filename,sensor,label\n9,008.jpg,gate,3",
        "id,frame,sensor,label\n2,1,gate,3",
        f"choice,id,image\n{CLASSES[3]},1,/data/local-files/?d=yard/gate/%3008.jpg",
        "id,image,camera,label\n1,/data/upload/4/0a1b2c3d-008.jpg,gate,3",
        "file,label\nC:\\yard\\gate\\008.jpg,3",
        "start,end,sensor,truth\n0:01:00,0:02:00,gate,3",
        "start,end,sensor,truth\n2026-05-01 14:31,2026-05-01 14:32,gate,3",
    ],
)
def test_a_frame_goes_by_its_file_its_number_or_its_time(text, truths):
    assert truths(text) == {"gate 008.jpg": 3}


def test_ranges_give_way_to_later_ones_and_to_single_frames(truths):
    rows = "3,,,dock.mp4,9\n,0.2,1,dock,1\n4-5,,,dock,2\n,1.7,,dock,4"
    found = truths(f"id,start,end,sensor,truth\n{rows}")
    assert found == {f"dock {n}": c for n, c in {1: 1, 2: 1, 3: 9, 4: 2, 5: 2, 9: 4}.items()}


def test_numbers_that_name_files_are_never_also_counted_from_the_first(truths, caplog):
    assert truths("id,sensor,truth\n7.0,gate,3\n2,gate,4") == {"gate 007.jpg": 3}
    assert "no frame played: 1, the first on line 3" in caplog.text
    assert truths("id,sensor,truth\n2-8,gate,3") == {"gate 007.jpg": 3, "gate 008.jpg": 3}
    assert truths("id,sensor,truth\n2-3,gate,3") == {"gate 009.jpg": 3, "gate 0010.jpg": 3}


def test_rows_that_find_no_frame_are_pointed_out(truths, caplog):
    assert truths("id,sensor,truth\n1,dock,1\n99,dock,1\nx.jpg,gate,1") == {"dock 1": 1}
    assert "no frame played: 2, the first on line 3" in caplog.text


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("id,truth\n1,1", "names none"),
        ("id,sensor,truth\n1,gat,1", "gate"),
        ("id,sensor,truth\nx.jpg,gate,1", "first frame of 'gate' is '007.jpg'"),
        ("id,sensor,truth\n1,shed,1", "could be 'monday/1.jpg' or 'tuesday/1.jpg'"),
        ("start,end,sensor,truth\n1:30,2:00,dock,1", "ambiguous"),
        ("start,end,sensor,truth\n2,1,dock,1", "not after its start"),
        ("start,end,sensor,truth\n0,1,roof,1", "--fps"),
    ],
)
def test_mistakes_are_named(text, phrase, truths):
    with pytest.raises(UsageError, match=phrase):
        truths(text)


def test_a_videos_own_name_beside_a_frames_number_changes_nothing(truths):
    assert truths("id,file,sensor,truth\n2,dock.mp4,dock,3") == {"dock 2": 3}


def test_the_labels_of_a_camera_that_is_not_played_reach_no_other(tmp_path):
    rows = [
        f"{n},/data/local-files/?d={name}/img0.jpg,{n}" for n, name in enumerate(["gate", "dock"])
    ]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["id,image,label", *rows]))
    assert play(write_images(tmp_path / "gate", numbered(1)), labels=labels)[0].truth == 0
