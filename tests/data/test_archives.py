"""The official data sets, made small: their layouts, and their way from a server into the cache."""

import gzip
import hashlib
import io
import random
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

from stream_tta import ProduceSettings, UsageError
from stream_tta.corruptions import BENCHMARK
from stream_tta.data import imagenet_c, official, open_clean_data, open_data
from stream_tta.data.labels import wordnet_ids
from stream_tta.downloads import Remote
from stream_tta.scenarios.stream import Stream

FILES = {
    "n02823750/ILSVRC2012_val_00020685.JPEG": 441,
    "n01440764/ILSVRC2012_val_00000293.JPEG": 0,
    "n15075141/ILSVRC2012_val_00001079.JPEG": 999,
    "n01440764/ILSVRC2012_val_00002138.JPEG": 0,
}
"""With their labels."""


def mark(corruption, severity, number):
    """A colour that says which image this is, and survives JPEG."""
    return 16 * BENCHMARK.index(corruption), 48 * severity, 48 * number


def imagenet_tree(root, corruptions=BENCHMARK):
    for corruption in corruptions:
        for severity in range(1, 6):
            for number, file in enumerate(FILES):
                path = root / corruption / str(severity) / file
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.new("RGB", (224, 224), mark(corruption, severity, number)).save(path, "JPEG")
    return root


def cifar_c_folder(root):
    root.mkdir(parents=True)
    np.save(root / "labels.npy", np.tile(np.uint8([7, 0, 99, 7]), 5))
    for corruption in BENCHMARK:
        marks = [mark(corruption, severity, n) for severity in range(1, 6) for n in range(4)]
        np.save(root / corruption, np.tile(np.uint8(marks)[:, None, None], (1, 32, 32, 1)))


def played(data, scenario="gradual", **settings):
    stream = Stream(
        ProduceSettings(name="x", data=str(data), scenario=scenario, seed=1, **settings)
    )
    shots = [shot for some in stream.play() for shot in some]
    seen = [(tuple(np.rint(s.pixels[5, 5] / 16) * 16), s.segment, s.truth) for s in shots]
    return seen, stream.describe()


def expected(numbers, truths):
    order = list(numbers)
    random.seed(1)
    random.shuffle(order)
    return [
        (mark(corruption, severity, number), (corruption, severity), truths[number])
        for corruption in BENCHMARK
        for severity in (1, 2, 3, 4, 5, 4, 3, 2, 1)
        for number in order
    ]


@pytest.fixture
def short_list(tmp_path, monkeypatch):
    """A benchmark list of the first three files."""
    (tmp_path / "list.gz").write_bytes(gzip.compress("\n".join([*FILES][:3]).encode()))
    monkeypatch.setattr(imagenet_c, "BENCHMARK_LIST", tmp_path / "list.gz")


def test_the_benchmarks_list_is_whole():
    files = gzip.decompress(imagenet_c.BENCHMARK_LIST.read_bytes()).decode().split()
    assert (len(set(files)), len({file.split("/")[0] for file in files})) == (5000, 997)
    assert list(wordnet_ids()) == sorted(wordnet_ids())
    assert [name for group in imagenet_c.GROUPS.values() for name in group] == list(BENCHMARK)


def test_imagenet_c_plays_the_listed_images_labelled_by_wordnet_id(tmp_path, short_list):
    seen, described = played(imagenet_tree(tmp_path / "tree"))
    assert seen == expected(range(3), list(FILES.values()))
    assert (described["corruptions"], described["official_data"]) == ("archive", None)


def test_a_tree_without_the_listed_images_plays_its_own_and_says_so(tmp_path, caplog):
    for group, corruptions in imagenet_c.GROUPS.items():
        imagenet_tree(tmp_path / group, corruptions)
    (tmp_path / "noise/gaussian_noise/5/.DS_Store").touch()
    assert played(tmp_path)[0] == expected([1, 3, 0, 2], list(FILES.values()))
    assert "lacks 4999 of the benchmark's images" in caplog.text


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda t: shutil.rmtree(t / "fog"), "no fog/SEVERITY. Unpack weather.tar"),
        (lambda t: shutil.rmtree(t / "fog/5"), "fog/5 is missing"),
        (lambda t: (t / "snow/5" / next(iter(FILES))).unlink(), "00020685.JPEG is missing"),
        (
            lambda t: (t / "gaussian_noise/5/n01440764").rename(t / "gaussian_noise/5/tench"),
            "tench",
        ),
        (lambda t: shutil.copytree(t / "fog", t / "5/fog"), "fog twice"),
        (lambda t: [f.rename(f.with_name(f"s{f.name}")) for f in [*t.glob("*/?")]], "a severity"),
        (lambda t: [Image.new("RGB", (9, 8)).save(f, "JPEG") for f in t.glob("fog/5/*/*")], "9x8"),
    ],
)
def test_a_wrong_layout_is_named_before_anything_plays(tmp_path, damage, cause):
    damage(imagenet_tree(tmp_path))
    with pytest.raises(UsageError, match=cause):
        Stream(ProduceSettings(name="x", data=str(tmp_path)))


def test_an_archive_with_other_pixels_is_other_data(tmp_path):
    cifar_c_folder(tmp_path / "cifar")
    imagenet_tree(tmp_path / "imagenet", BENCHMARK[:2])
    before = [open_data(str(tmp_path / name)).sha256 for name in ("cifar", "imagenet")]
    np.save(tmp_path / "cifar/fog", np.zeros((20, 32, 32, 3), np.uint8))
    for path in tmp_path.glob("imagenet/shot_noise/*/*/*"):
        Image.new("RGB", (224, 224)).save(path, "JPEG")
    assert not {open_data(str(tmp_path / name)).sha256 for name in ("cifar", "imagenet")} & {
        *before
    }


def test_classes_that_are_named_like_corruptions_stay_classes(tmp_path):
    for name in ("fog", "snow"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (8, 8)).save(tmp_path / name / "a.png")
    assert open_data(str(tmp_path)).labels.names == ("fog", "snow")


@pytest.fixture
def publish(web, tmp_path, monkeypatch):
    """Put archives of what `fill` makes on the server, in the official ones' place."""

    def put(name, fill):
        remotes = []
        for file in (remote.url.rpartition("/")[2] for remote in official.ARCHIVES[name]):
            fill(folder := tmp_path / "made" / file, file)
            with tarfile.open(
                mode="w:gz" if file.endswith("gz") else "w", fileobj=(content := io.BytesIO())
            ) as tar:
                tar.add(folder, ".")
            web.files[file] = content.getvalue()
            remotes.append(
                Remote(web.url + file, f"md5:{hashlib.md5(web.files[file]).hexdigest()}")
            )
        monkeypatch.setitem(official.ARCHIVES, name, remotes)
        return tmp_path / "cache"

    return put


def fill_cifar_c(folder, file):
    cifar_c_folder(folder / file.removesuffix(".tar"))


@pytest.mark.parametrize("name", ["cifar10-c", "cifar100-c"])
def test_cifar_c_is_downloaded_once_with_progress(name, publish, web, capsys):
    cache = publish(name, fill_cifar_c)
    seen, described = played(name, cache=cache)
    assert seen == expected(range(4), [7, 0, 99, 7])
    assert described["official_data"] == name
    assert "100%" in capsys.readouterr().err
    next(cache.glob("*.tar")).unlink()
    assert played(name, cache=cache) == (seen, described)
    assert len(web.asked) == 1


def test_imagenet_c_comes_in_four_archives_and_goes_on_after_a_failure(publish, web, short_list):
    groups = imagenet_c.GROUPS
    cache = publish("imagenet-c", lambda folder, file: imagenet_tree(folder, groups[file[:-4]]))
    weather = web.files.pop("weather.tar")
    with pytest.raises(UsageError, match=r"weather\.tar: 404"):
        open_data("imagenet-c", cache)
    web.files["weather.tar"] = weather
    seen, described = played("imagenet-c", cache=cache)
    assert seen == expected(range(3), list(FILES.values()))
    assert described["official_data"] == "imagenet-c"
    assert web.asked == ["noise.tar", "blur.tar", "weather.tar", "weather.tar", "digital.tar"]


def test_an_error_page_never_enters_the_cache(publish, web):
    cache = publish("cifar10-c", fill_cifar_c)
    web.files["CIFAR-10-C.tar"] = b"<!DOCTYPE html><p>Too many requests"
    with pytest.raises(UsageError, match=r"Nothing was kept.*save it as .*CIFAR-10-C\.tar"):
        open_data("cifar10-c", cache)
    assert list(cache.glob("CIFAR*")) == []


def test_files_placed_by_hand_work_offline(publish, web):
    cache = publish("cifar10-c", fill_cifar_c)
    cifar_c_folder(cache / "CIFAR-10-C")
    assert open_data("cifar10-c", cache).official is None
    whole, archive = web.files["CIFAR-10-C.tar"], cache / "CIFAR-10-C.tar"
    archive.write_bytes(whole[:-1])
    with pytest.raises(UsageError, match="does not have the official checksum"):
        open_data("cifar10-c", cache)
    assert archive.read_bytes() == whole[:-1]
    archive.write_bytes(whole)
    assert open_data("cifar10-c", cache).official == "cifar10-c"
    with pytest.raises(UsageError, match="corrupted images"):
        open_clean_data("cifar100-c", cache, training=True)
    assert web.asked == []


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_clean_cifar_gives_training_images_as_source_and_test_images_as_data(name, publish):
    images = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)

    def rows(*numbers):
        coarse = b"\x13" if name == "cifar100" else b""
        return b"".join(
            coarse + bytes([n]) + images[n].transpose(2, 0, 1).tobytes() for n in numbers
        )

    def fill(root, _):
        if name == "cifar10":
            folder, files = (
                "cifar-10-batches-bin",
                {f"data_batch_{n + 1}.bin": rows(n) for n in range(5)},
            )
            files |= {"test_batch.bin": rows(5), "batches.meta.txt": b"a\nb\nc\nd\ne\nf\n\n"}
        else:
            folder, files = "cifar-100-binary", {"train.bin": rows(*range(5)), "test.bin": rows(5)}
            files |= {"fine_label_names.txt": b"a\nb\nc\nd\ne\nf\n"}
        (root / folder).mkdir(parents=True)
        for file, content in files.items():
            (root / folder / file).write_bytes(content)

    cache = publish(name, fill)
    source, test = open_clean_data(name, cache, training=True), open_data(name, cache)
    assert np.array_equal([*map(source.read, range(5)), test.read(0)], images)
    assert [*source.labels.values, *test.labels.values] == list(range(6))
    assert (source.labels.names, source.official) == (tuple("abcdef"), name)
