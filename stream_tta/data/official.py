"""The data sets that go by a name, and where in the cache they are."""

from pathlib import Path

from stream_tta.data.cifar import LAYOUTS
from stream_tta.downloads import Remote, cache_folder, unpack


def _zenodo(record: int, file: str, md5: str) -> Remote:
    return Remote(f"https://zenodo.org/records/{record}/files/{file}", f"md5:{md5}")


def _toronto(file: str, sha256: str) -> Remote:
    return Remote(f"https://www.cs.toronto.edu/~kriz/{file}", f"sha256:{sha256}")


ARCHIVES = {
    "cifar10-c": [_zenodo(2535967, "CIFAR-10-C.tar", "56bf5dcef84df0e2308c6dcbcbbd8499")],
    "cifar100-c": [_zenodo(3555552, "CIFAR-100-C.tar", "11f0ed0f1191edbf9fa23466ae6021d3")],
    "imagenet-c": [
        _zenodo(2235448, "noise.tar", "e80562d7f6c3f8834afb1ecf27252745"),
        _zenodo(2235448, "blur.tar", "2d8e81fdd8e07fef67b9334fa635e45c"),
        _zenodo(2235448, "weather.tar", "33ffea4db4d93fe4a428c40a6ce0c25d"),
        _zenodo(2235448, "digital.tar", "89157860d7b10d5797849337ca2e5c03"),
    ],
    "cifar10": [
        _toronto(
            "cifar-10-binary.tar.gz",
            "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        )
    ],
    "cifar100": [
        _toronto(
            "cifar-100-binary.tar.gz",
            "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
        )
    ],
}
_FOLDERS = {
    "cifar10-c": "CIFAR-10-C",
    "cifar100-c": "CIFAR-100-C",
    "imagenet-c": "ImageNet-C",
    **{name: layout.folder for name, layout in LAYOUTS.items()},
}


def locate(name: str, cache: Path | None) -> tuple[Path, bool]:
    """Its folder, and whether that is one that we unpacked from an archive with its checksum."""
    root = cache_folder(cache)
    by_hand, ours = root / _FOLDERS[name], root / "verified" / name
    files = {remote.url.rpartition("/")[2]: remote for remote in ARCHIVES[name]}
    parts = {file: ours / file.partition(".")[0] for file in files}
    if by_hand.is_dir() and not all(p.is_dir() or (root / f).is_file() for f, p in parts.items()):
        return by_hand, False
    for file, part in parts.items():
        if not part.is_dir():
            unpack(files[file], root / file, part)
    first, *others = parts.values()
    return ours if others else first / _FOLDERS[name], True
