"""Each kind of footage, played as it is."""

import os

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filming import numbered, numbers_of, play, write_images, write_video
from pictures import pictures
from stream_tta import UsageError
from stream_tta.footage import video


def test_images_play_in_natural_order_with_their_names_as_ids(tmp_path):
    names = ["day2/a9.jpg", "day2/A10.PNG", "day10/a1.jpg"]
    write_images(tmp_path / "gate", numbered(3), names)
    for clutter in ("gate/day2/._a9.jpg", "gate/Thumbs.db", "gate/notes.txt", "labels.csv"):
        (tmp_path / clutter).write_text("no image")
    shots = play(tmp_path)
    assert [(s.sensor, s.id, s.time) for s in shots] == [
        ("gate", name, 100 * n) for n, name in enumerate(names)
    ]
    assert numbers_of(shots) == [0, 1, 2]


def test_time_comes_from_exif_unless_fps_is_given(tmp_path):
    write_images(tmp_path, numbered(3), times=["1970:01:02 00:00:00", None, "1970:01:02 00:01:00"])
    assert [s.time - 86_400_000 for s in play(tmp_path)] == [0, 100, 60_000]
    assert [s.time for s in play(tmp_path, fps=0.5)] == [0, 2000, 4000]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264", "a: b.mov"])
def test_a_video_plays_in_the_order_shown_with_its_own_times(name, tmp_path):
    shots = play(write_video(tmp_path / name, numbered(12)))
    assert numbers_of(shots) == [int(s.id) for s in shots] == list(range(12))
    assert [s.time for s in shots] == [200 * n for n in range(12)]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "stored", [lambda x: x, lambda x: x.transpose(0, 3, 1, 2).copy(), lambda x: x / 255]
)
def test_arrays_play_untouched_with_their_labels(save, stored, tmp_path):
    images = pictures(5, 12)
    save(tmp_path / "a.npz", images=stored(images), labels=[3, 1, 4, 1, 5])
    shots = play(tmp_path / "a.npz")
    assert np.array_equal([s.pixels for s in shots], images)
    assert [(s.id, s.truth) for s in shots] == list(zip("01234", [3, 1, 4, 1, 5], strict=True))


def test_a_damaged_image_is_counted_in_its_place(tmp_path):
    write_images(tmp_path, numbered(4))
    os.truncate(tmp_path / "img0.jpg", 0)
    os.truncate(tmp_path / "img2.jpg", 400)
    shots = play(tmp_path)
    assert [s.loss for s in shots] == ["damaged", None, "damaged", None]
    assert numbers_of(shots) == [1, 3]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg")])
def test_frames_after_damage_in_a_video_keep_their_numbers(name, codec, tmp_path):
    path = write_video(tmp_path / name, numbered(20), codec=codec)
    with av.open(str(path)) as container:
        packet = list(container.demux())[7]
    content = path.read_bytes()
    assert content.count(bytes(packet)) == 1
    path.write_bytes(content.replace(bytes(packet), b"\xff" * packet.size))
    shots = play(path)
    assert [int(s.id) for s in shots] == list(range(20))
    assert 1 <= sum(s.loss == "damaged" for s in shots) < 5
    assert numbers_of(shots[10:]) == list(range(10, 20))


def test_a_video_that_was_cut_off_plays_as_far_as_it_goes(tmp_path):
    path = write_video(tmp_path / "a.mp4", list(pictures(30, 64)), movflags="faststart")
    os.truncate(path, path.stat().st_size // 2)
    assert 5 < sum(s.pixels is not None for s in play(path)) < 20


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yard")
    write_images(folder / "gate", numbered(6))
    write_video(folder / "dock.mp4", numbered(4))
    return folder


def test_sensors_are_merged_by_time_and_each_has_its_region(yard):
    shots = play(yard, region=["0,0,20,10", "dock=8,2,40,30"])
    assert "".join(s.sensor[0] for s in shots) == "dggdggdggd"
    assert {(s.sensor, s.pixels.shape[:2]) for s in shots} == {
        ("gate", (10, 20)),
        ("dock", (30, 40)),
    }


def test_a_region_is_the_pixels_that_it_names(tmp_path):
    np.savez(tmp_path / "a.npz", images=(images := pictures(1, 20)))
    assert np.array_equal(play(tmp_path, region="3,5,7,9")[0].pixels, images[0, 5:14, 3:10])


@given(st.integers(0, 9))
def test_playing_from_any_place_gives_the_rest(yard, start):
    whole = [(s.sensor, s.id, s.time) for s in play(yard)]
    assert [(s.sensor, s.id, s.time) for s in play(yard, start)] == whole[start:]


@pytest.mark.parametrize(
    ("place", "settings", "phrase"),
    [
        ("nothing", {}, "No footage at"),
        ("gate/img0.jpg", {}, "is one image"),
        ("", {"region": "40,0,20,10"}, "has 48x32 pixels"),
        ("", {"region": "gat=0,0,2,2"}, "gate"),
        ("", {"sensor": "one"}, "has several"),
        ("", {"scenario": "continual"}, "keeps its order"),
        ("", {"from_": "1h"}, "no frame to play"),
    ],
)
def test_mistakes_are_named(place, settings, phrase, yard):
    with pytest.raises(UsageError, match=phrase):
        play(yard / place, **settings)


def test_a_file_that_is_no_video_is_refused(tmp_path):
    (tmp_path / "a.mp4").write_text("hello")
    with pytest.raises(UsageError, match=r"Cannot read .*a\.mp4"):
        play(tmp_path)


def test_a_playlist_fetches_nothing(tmp_path, web):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{web.url}a.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / "a.m3u8").write_text(playlist)
    with pytest.raises(UsageError):
        play(tmp_path / "a.m3u8")
    assert not web.asked


def test_a_video_on_a_web_server_plays_once(tmp_path, web):
    path = write_video(tmp_path / "a.mp4", numbered(8), movflags="faststart")
    web.files["a.mp4"] = path.read_bytes()
    assert numbers_of(play(f"{web.url}a.mp4")) == list(range(8))


def test_a_fifo_among_the_images_is_passed_over(tmp_path):
    os.mkfifo(write_images(tmp_path, numbered(2)) / "img0a.jpg")
    assert numbers_of(play(tmp_path)) == [0, 1]


def test_a_server_that_falls_silent_in_mid_video_ends_the_play(tmp_path, web, monkeypatch):
    monkeypatch.setattr(video, "PATIENCE_SECONDS", 0.5)
    for name, options in (("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})):
        path = write_video(tmp_path / name, list(pictures(150, 64)), codec="mjpeg", **options)
        web.files[name], web.cut_at, web.hangs = path.read_bytes(), path.stat().st_size // 2, True
        with pytest.raises(UsageError, match="does not answer"):
            play(f"{web.url}{name}")


def test_a_video_whose_tags_are_not_utf_8_plays(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered(3), codec="mjpeg")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert numbers_of(play(path)) == [0, 1, 2]
