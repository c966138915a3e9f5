"""Image sources: .npz files, class folders, the official data sets and the sample."""

from pathlib import Path

from stream_tta.data.cifar import LAYOUTS, open_cifar
from stream_tta.data.cifar_c import CifarC, find_cifar_c
from stream_tta.data.folders import VIDEO_SUFFIXES, looks_like_footage, open_class_folders
from stream_tta.data.image_sets import Archive, ImageSet
from stream_tta.data.imagenet_c import ImageNetC, find_imagenet_c
from stream_tta.data.npz import open_npz
from stream_tta.data.official import ARCHIVES, locate
from stream_tta.data.urls import is_url, without_secrets
from stream_tta.errors import UsageError, brief
from stream_tta.sample import SAMPLE_SOURCE, SAMPLE_STREAM

_FORMS = (
    "an .npz file, a folder of class folders, a CIFAR-C or ImageNet-C folder, "
    f"or one of sample, {', '.join(ARCHIVES)}"
)


def open_data(
    name: str, cache: Path | None = None, bit_depth: int | None = None, *, training: bool = False
) -> ImageSet | Archive:
    """Open what a DATA argument names.

    `training` is for source images: it picks the other split of two, and needs no labels.
    """
    if name == "sample":
        return open_npz(SAMPLE_SOURCE if training else SAMPLE_STREAM, name)
    path = Path(name).expanduser()
    if is_url(name) or path.suffix.lower() in VIDEO_SUFFIXES:
        raise looks_like_footage(without_secrets(name), "is a video")
    try:
        if path.is_file():
            return open_npz(path, name, need_labels=not training)
        if path.is_dir():
            return _open_folder(path, name, None, bit_depth, need_labels=not training)
        if name in ARCHIVES:
            folder, verified = locate(name, cache)
            if name in LAYOUTS:
                return open_cifar(folder, name, training=training, official=verified)
            data = _open_folder(folder, name, name if verified else None, None)
            if isinstance(data, ImageSet):
                raise UsageError(f"{folder} is not laid out as {name} is. Unpack it again.")
            return data
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {brief(error)}. Check its permissions.") from error
    raise UsageError(f"No data at {name}. Give {_FORMS}.")


def _open_folder(
    path: Path, name: str, official: str | None, bit_depth: int | None, *, need_labels: bool = True
) -> ImageSet | Archive:
    if folder := find_cifar_c(path):
        return CifarC(folder, name, official)
    if folders := find_imagenet_c(path):
        return ImageNetC(folders, name, official)
    return open_class_folders(path, name, bit_depth, need_labels=need_labels)


def open_clean_data(
    name: str, cache: Path | None = None, bit_depth: int | None = None, *, training: bool = False
) -> ImageSet:
    corrupted = name in ARCHIVES and name not in LAYOUTS and not Path(name).exists()
    data = None if corrupted else open_data(name, cache, bit_depth, training=training)
    if not isinstance(data, ImageSet):
        wanted = "--source clean training images" if training else "clean ones"
        raise UsageError(f"{name} holds corrupted images. Give {wanted}.")
    return data
