"""The models of the field test, and how each is prepared."""

import tarfile
from pathlib import Path
from typing import Any

from stream_tta import PrepareSettings, prepare
from stream_tta.files import staged_folder

PARKING = ("mobilenetv3_small_100", "convnext_atto", "resnet18")


def unpack_parking(data: Path, work: Path) -> None:
    if not (work / "parking/labels.csv").exists():
        with (
            tarfile.open(data / "parking/parking.tar.gz") as archive,
            staged_folder(work / "parking") as scratch,
        ):
            archive.extractall(scratch, filter="data")


def prepare_model(name: str, seed: int, data: Path, work: Path, out: Path) -> None:
    if not (out / "manifest.json").exists():
        prepare(PrepareSettings(**_recipe(name, data, work), seed=seed, threads=1, out=out))


def _recipe(name: str, data: Path, work: Path) -> dict[str, Any]:
    if name in PARKING:
        return {
            "model": f"timm:{name}",
            "weights": data / f"parking/{name}.safetensors",
            "input_size": 96,
            "crop": 1,
            "classes": "free,busy",
            "source": str(work / "parking/source"),
            "quick": True,
        }
    if name == "resnet14":
        return {
            "model": "cifar-resnet14",
            "weights": data / "signs/resnet14.safetensors",
            "source": str(data / "signs/day.npz"),
            "flip": False,
            "methods": "dplot",
            "blocks": "4",
            "warmup_samples": 6000,
        }
    if name == "resnet20":
        return {
            "model": "cifar-resnet20",
            "weights": data / "cifar10/resnet20.pt",
            "source": str(data / "cifar10/train.npz"),
            "methods": "dplot",
        }
    return {"model": f"timm:{name}", "source": str(data / "imagenet/source"), "quick": True}
