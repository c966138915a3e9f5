import numpy as np
import pytest
from PIL import Image

from stream_tta import UsageError
from stream_tta.corruptions import BENCHMARK
from stream_tta.data import open_clean_data, open_data
from stream_tta.data.labels import Labels
from stream_tta.sample import SAMPLE_STREAM
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import StreamSettings

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)

LABELS = np.array([0, 1, 2, 0, 1, 2])


def npz(tmp_path, **arrays):
    np.savez(tmp_path / "data.npz", **{"images": IMAGES, "labels": LABELS} | arrays)
    return str(tmp_path / "data.npz")


def folders(root, names):
    for index, name in enumerate(names):
        (root / name).mkdir(parents=True)
        Image.fromarray(IMAGES[index]).save(root / name / "a.PNG")
    return str(root)


@pytest.mark.parametrize(
    "arrays",
    [
        {},
        {"images": IMAGES.transpose(0, 3, 1, 2)},
        {"images": IMAGES / 255},
        {"images": (IMAGES / 255).astype(np.float16)},
        {"images": IMAGES.astype(np.float32)},
        {"images": IMAGES.astype(np.int64)},
        {"images": np.concatenate([IMAGES, IMAGES[..., :1]], axis=3)},
        {"labels": LABELS[:, None].astype(np.uint8)},
        {"labels": LABELS.astype(float)},
        {"labels": LABELS.astype(str)},
        {"labels": ["ant", "bee", "cat"] * 2},
        {"labels": [b"z", b"y", b"x"] * 2, "classes": ["z", "y", "x"]},
    ],
)
def test_npz_files_as_people_save_them(tmp_path, arrays):
    data = open_data(npz(tmp_path, **arrays))
    assert np.array_equal([data.read(index) for index in range(6)], IMAGES)
    assert data.labels.values.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"labels": LABELS[:5]}, "6 images but 5 labels"),
        ({"labels": LABELS - 1}, "label -1"),
        ({"labels": LABELS + 0.5}, "label 0.5"),
        ({"labels": LABELS * np.nan}, "label nan"),
        ({"labels": np.eye(3)[LABELS]}, "one class number"),
        ({"classes": ["a", "b"]}, "label 2, which is outside"),
        ({"images": IMAGES / 128 - 1}, "not normalised"),
        ({"images": IMAGES.reshape(6, -1)}, "have shape"),
        ({"images": IMAGES[:0], "labels": LABELS[:0]}, "at least one"),
        ({"labels": LABELS.astype(object)}, "plain arrays"),
    ],
)
def test_bad_npz_files_are_named(tmp_path, arrays, message):
    with pytest.raises(UsageError, match=message):
        open_data(npz(tmp_path, **arrays))


def test_what_is_no_data_is_named(tmp_path):
    np.savez(tmp_path / "keras.npz", x_train=IMAGES)
    (tmp_path / "page.npz").write_text("<html>")
    for name, message in [
        ("keras.npz", "it holds x_train"),
        ("page.npz", "as an .npz"),
        ("gone", "No data at"),
        ("", "no images"),
    ]:
        with pytest.raises(UsageError, match=message):
            open_data(str(tmp_path / name))


def test_class_folders_with_the_clutter_of_real_disks(tmp_path):
    root = folders(tmp_path, ["ant", "bee"])
    for clutter in (
        ".DS_Store",
        "README.txt",
        "ant/._a.PNG",
        "ant/Thumbs.db",
        "__MACOSX/ant/a.png",
    ):
        (tmp_path / clutter).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / clutter).write_text("x")
    data = open_data(root)
    assert (data.labels.names, data.labels.values.tolist()) == (("ant", "bee"), [0, 1])
    assert np.array_equal(data.read(1), IMAGES[1])


def test_numbered_folders_are_those_classes(tmp_path):
    assert open_data(folders(tmp_path, ["10", "2"])).labels.values.tolist() == [10, 2]


def test_numbered_folders_are_matched_by_name_to_classes_that_are_named_by_numbers(
    tmp_path, caplog
):
    from_one = [str(number) for number in range(1, 11)]
    labels = open_data(folders(tmp_path / "named", ["01", "10", "2"])).labels
    assert labels.for_classes(from_one).tolist() == [0, 9, 1]
    assert labels.for_classes(list("abcdefghijk")).tolist() == [1, 10, 2]
    assert Labels.from_array("numbers", np.array([1, 2])).for_classes(from_one).tolist() == [1, 2]
    assert not caplog.text
    labels = open_data(folders(tmp_path / "counted", ["0", "9"])).labels
    assert labels.for_classes(from_one).tolist() == [0, 9]
    assert "no class named '0'" in caplog.text


def test_a_folder_of_splits_is_not_read_as_classes(tmp_path):
    with pytest.raises(UsageError, match="CLASS/IMAGE"):
        open_data(folders(tmp_path, ["train/ant", "val/ant"]))


def test_deep_and_rotated_images_come_out_upright_in_8_bits(tmp_path):
    (tmp_path / "ant").mkdir()
    grey = IMAGES[0, :20, :, 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "ant/deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "ant/turned.png", exif=exif)
    data = open_data(str(tmp_path))
    for index in range(2):
        assert np.array_equal(data.read(index), np.dstack([grey] * 3))


def test_a_damaged_image_is_found_before_the_replay_starts(tmp_path):
    root = folders(tmp_path, ["ant"])
    for index in range(40):
        Image.fromarray(IMAGES[0]).save(tmp_path / f"ant/b{index:02}.jpg")
    (tmp_path / "ant/b00.jpg").write_bytes((tmp_path / "ant/b00.jpg").read_bytes()[:700])
    with pytest.raises(UsageError, match=r"b00\.jpg"):
        Stream(StreamSettings(data=root))


def test_classes_are_matched_to_a_models_by_name(caplog):
    model = ["t-shirt", "dress", "ankle-boot"]

    def labels(*names):
        return Labels("data", np.arange(len(names)), names)

    assert labels("Ankle boot", "T_shirt").for_classes(model).tolist() == [2, 0]
    with pytest.raises(UsageError, match="'hat'"):
        labels("dress", "hat").for_classes(model)
    assert not caplog.text
    assert labels("a", "b").for_classes(model).tolist() == [0, 1]
    assert "taken in order" in caplog.text
    with pytest.raises(UsageError, match="classes are 0 to 2"):
        labels("a", "b", "c", "d").for_classes(model)


@pytest.fixture
def archive(tmp_path):
    """Four images a severity. A pixel says which corruption, severity and image it belongs to."""
    folder = tmp_path / "CIFAR-100-C"
    folder.mkdir()
    np.save(folder / "labels.npy", np.array([90, 91, 92, 93] * 5, np.uint8))
    for number, name in enumerate(BENCHMARK):
        colours = np.array([(number, s, i) for s in range(1, 6) for i in range(4)], np.uint8)
        np.save(folder / f"{name}.npy", np.broadcast_to(colours[:, None, None], (20, 32, 32, 3)))
    return folder


def test_an_official_archive_is_replayed_as_it_is(archive):
    stream = Stream(StreamSettings(data=str(archive.parent), scenario="gradual"))
    shots = [shot for group in stream.play() for shot in group]
    assert len(shots) == 135 * 4
    for shot in shots:
        domain, severity = shot.segment
        assert (shot.pixels == (BENCHMARK.index(domain), severity, shot.truth - 90)).all()
    assert stream.describe()["corruptions"] == "archive"


def test_a_broken_archive_is_named(archive):
    with pytest.raises(UsageError, match="clean"):
        open_clean_data(str(archive))
    np.save(archive / "fog.npy", IMAGES)
    with pytest.raises(UsageError, match=r"fog\.npy is uint8 \(6, 32"):
        Stream(StreamSettings(data=str(archive)))
    (archive / "snow.npy").unlink()
    with pytest.raises(UsageError, match=r"snow\.npy"):
        Stream(StreamSettings(data=str(archive)))
    np.save(archive / "labels.npy", np.arange(20))
    with pytest.raises(UsageError, match="must repeat"):
        open_data(str(archive))


def test_the_sample_is_small_balanced_and_rgb():
    assert sum(f.stat().st_size for f in SAMPLE_STREAM.parent.rglob("*") if f.is_file()) <= 3e6
    stream, source = open_data("sample"), open_clean_data("sample", training=True)
    assert stream.sha256 != source.sha256
    assert stream.read(0).shape == (32, 32, 3)
    assert np.bincount(stream.labels.values).tolist() == [200] * 10
