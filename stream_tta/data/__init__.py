"""Image sources: .npz files, class folders, the official CIFAR-C folders and the sample."""

from pathlib import Path

from stream_tta.data.cifar_c import CifarC, find_cifar_c
from stream_tta.data.folders import open_class_folders
from stream_tta.data.image_set import ImageSet
from stream_tta.data.npz import open_npz
from stream_tta.errors import UsageError, brief
from stream_tta.sample import SAMPLE_SOURCE, SAMPLE_STREAM

_FORMS = "an .npz file, a folder of class folders, a CIFAR-10-C or CIFAR-100-C folder, or 'sample'"
_ARCHIVES = {"cifar10-c": "CIFAR-10-C", "cifar100-c": "CIFAR-100-C"}


def open_data(name: str) -> ImageSet | CifarC:
    """Open what a DATA argument names."""
    if name == "sample":
        return open_npz(SAMPLE_STREAM, name)
    path = Path(name).expanduser()
    try:
        if path.is_file():
            return open_npz(path, name)
        if path.is_dir():
            archive = find_cifar_c(path)
            return CifarC(archive, name) if archive else open_class_folders(path, name)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {brief(error)}. Check its permissions.") from error
    if name in _ARCHIVES:
        raise UsageError(
            f"{name} is not here. Unpack the official {_ARCHIVES[name]}.tar, and give its folder."
        )
    raise UsageError(f"No data at {name}. Give {_FORMS}.")


def open_source_data(name: str) -> ImageSet:
    """Open clean images to prepare a model on. For the sample, these are its training slice."""
    data = open_npz(SAMPLE_SOURCE, name) if name == "sample" else open_data(name)
    if isinstance(data, CifarC):
        raise UsageError(f"{name} holds corrupted images. Give --source clean training images.")
    return data
