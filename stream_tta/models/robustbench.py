"""The DPLOT paper's seven models, by their names in RobustBench's zoo for common corruptions."""

import pickle
import sys
import warnings
import zipfile
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from torch import nn

from stream_tta.downloads import Remote, cache_folder, fetch
from stream_tta.errors import UsageError, brief, unknown_name
from stream_tta.models.architecture import Architecture
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.torchvision_models import torchvision_architecture, torchvision_classes

MODELS = (
    "cifar10/Standard",
    "cifar10/Hendrycks2020AugMix_WRN",
    "cifar10/Kireev2021Effectiveness_RLATAugMix",
    "cifar100/Hendrycks2020AugMix_ResNeXt",
    "cifar100/Hendrycks2020AugMix_WRN",
    "imagenet/Standard_R50",
    "imagenet/Hendrycks2020Many",
)
INSTALL = "pip install geotorch torchdiffeq pyyaml && pip install --no-deps robustbench==1.1.1"
"""Its own requirements pin a timm that today's PyTorch cannot import."""
WEIGHTS_URL = "https://drive.usercontent.google.com/download?id={}&export=download&confirm=t"

_RESNET = "resnet50.IMAGENET1K_V1"
_CONSTANTS = ("mu", "sigma", "normalize.mean", "normalize.std")
"""The normalisation, which some checkpoints hold and others do not."""


def robustbench_architecture(name: str) -> Architecture:
    if name not in MODELS:
        raise unknown_name("RobustBench model", name, MODELS)
    spec, checkpoint = f"robustbench:{name}", partial(_fetch_weights, name)
    if name.startswith("imagenet/"):  # both are torchvision's network behind its normalisation
        resnet = replace(torchvision_architecture(_RESNET), name=spec, ignored=_CONSTANTS)
        resnet = replace(resnet, classes=torchvision_classes(_RESNET))
        own = name == "imagenet/Standard_R50"
        return resnet if own else replace(resnet, published=None, checkpoint=checkpoint)
    factory = zoo_entry(name)["model"]

    def build(_: int) -> nn.Module:
        network: nn.Module = factory()
        for constant, value in list(network.named_buffers(recurse=False)):
            network.register_buffer(constant, value, persistent=constant not in _CONSTANTS)
        return network

    return Architecture(
        spec,
        build,
        Preprocessing(size=32),
        fixed_classes=True,
        checkpoint=checkpoint,
        ignored=_CONSTANTS,
    )


def zoo_entry(name: str) -> dict[str, Any]:
    """The zoo is imported without the package's own __init__.

    That imports the evaluation code, which needs pkg_resources and a misnamed autoattack.
    """
    package = None if "robustbench" in sys.modules else find_spec("robustbench")
    try:
        if package:
            sys.modules["robustbench"] = module_from_spec(package)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # timm's, to it
            zoo, kinds = (import_module(f"robustbench.model_zoo{part}") for part in ("", ".enums"))
    except ImportError as error:
        raise UsageError(
            f"robustbench:{name} needs RobustBench ({brief(error)}). Run: {INSTALL}"
        ) from error
    finally:
        if package:
            del sys.modules["robustbench"]
    data, _, model = name.partition("/")
    models = zoo.model_dicts[kinds.BenchmarkDataset(data)][kinds.ThreatModel.corruptions]
    return dict(models[model])


def _fetch_weights(name: str, cache: Path | None) -> Path:
    """The cache's `models` folder is laid out as RobustBench's own."""
    data, _, model = name.partition("/")
    target = cache_folder(cache) / "models" / data / "corruptions" / f"{model}.pt"
    if target.exists():
        return target
    remote = Remote(WEIGHTS_URL.format(zoo_entry(name)["gdrive_id"]), None)
    return fetch(remote, target, _require_checkpoint)


def _require_checkpoint(path: Path) -> None:
    """No checksum is published, and Google Drive sends its error pages as successes."""
    with path.open("rb") as file:
        if file.read(1) != pickle.PROTO and not zipfile.is_zipfile(path):
            raise ValueError("what came is no checkpoint, but perhaps an error page")
