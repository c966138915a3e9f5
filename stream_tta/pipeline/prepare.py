"""Turn a model and source images into a bundle."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stream_tta.data import open_source_data
from stream_tta.data.image_set import ImageSet
from stream_tta.errors import UsageError
from stream_tta.files import staged_folder
from stream_tta.methods.base import Method
from stream_tta.methods.block_selection import (
    choose_blocks,
    measure_blocks,
    select_blocks,
    shallow_blocks,
)
from stream_tta.methods.choice import expand, find_method
from stream_tta.methods.class_statistics import measure_classes
from stream_tta.methods.clean_accuracy import check_accuracy
from stream_tta.methods.dplot import Dplot
from stream_tta.methods.source_data import Preparation, SourceData
from stream_tta.methods.state import prefixed
from stream_tta.models.bundle import Bundle, save_bundle
from stream_tta.models.classifier import to_images
from stream_tta.models.devices import naming_memory_settings
from stream_tta.models.manifest import MANIFEST, Block, Manifest, default_folder, read_manifest
from stream_tta.pipeline.source_model import SourceModel, open_source_model
from stream_tta.progress import Progress, silent
from stream_tta.settings import PrepareSettings

log = logging.getLogger(__name__)

_OWN = ("weights", "mean", "std", "input_size", "crop")
"""The settings with which a model is no longer as it was published."""


@naming_memory_settings("Lower --batch-size.")
def prepare(settings: PrepareSettings, progress: Progress = silent) -> Path:
    """Write a bundle, in place of any that is there, and return its folder."""
    out = (settings.out or default_folder(settings.model)).expanduser()
    _check_replaceable(out)
    for name in expand(settings.methods or ()):
        find_method(name)  # a mistake is named now, and not after the block selection
    images = open_source_data(settings.source, settings.cache) if settings.source else None
    given = open_source_model(settings, images)
    manifest = Manifest(
        architecture=given.architecture,
        preprocessing=given.preprocessing,
        classes=list(_class_names(given, images)),
        source_weights_sha256=given.sha256,
        blocks=(
            choose_blocks(given.model, settings.blocks)
            if settings.blocks
            else shallow_blocks(given.model)
        ),
        flip=settings.flip,
        preparation={"source": None, "as_published": not any(getattr(settings, s) for s in _OWN)},
    )
    bundle = Bundle(manifest, given.model, {})
    with staged_folder(out) as scratch:
        if images is None:
            log.warning(
                "With no --source, %snothing is warmed up, and clean accuracy is unknown.",
                "" if settings.blocks else "the shallowest blocks are selected, ",
            )
        else:
            bundle = _learn_from_source(bundle, images, settings, progress)
        save_bundle(bundle, scratch)
    return out


def _check_replaceable(out: Path) -> None:
    if (out / MANIFEST).exists():
        try:
            read_manifest(out)
        except UsageError as error:
            raise UsageError(
                f"{out} has a {MANIFEST} that is not a bundle's. Give --out another folder."
            ) from error
    elif out.is_dir() and any(out.glob("*.safetensors")):
        raise UsageError(f"{out} holds weights that are not a bundle's. Give --out another folder.")


def _class_names(given: SourceModel, images: ImageSet | None) -> Sequence[str]:
    """The model's own, or else the source data's, or else numbers."""
    if given.names:
        return given.names
    if images and (names := images.labels.names):
        if len(names) == given.classes:
            return names
        log.warning(
            "%s names %d classes and the model has %d, so the bundle's classes go by number.",
            *(images.labels.origin, len(names), given.classes),
        )
    return [str(number) for number in range(given.classes)]


def _learn_from_source(
    bundle: Bundle, images: ImageSet, settings: PrepareSettings, progress: Progress
) -> Bundle:
    manifest, model = bundle.manifest, bundle.model

    def load(indices: list[int]) -> Tensor:
        fitted = [manifest.preprocessing.fit(images.read(index)) for index in indices]
        return to_images(np.stack(fitted), model.device)

    batch_size = settings.batch_size or manifest.source_batch_size
    source = SourceData(load, torch.tensor(images.labels.for_classes(manifest.classes)), batch_size)
    accuracy = check_accuracy(model, source, progress)
    generator = torch.Generator().manual_seed(settings.seed)
    blocks = (
        manifest.blocks
        if settings.blocks
        else _measured_blocks(bundle, source, generator, settings, progress)
    )
    bundle = replace(bundle, manifest=manifest.model_copy(update={"blocks": blocks}))
    given = Preparation(source, settings.warmup_samples, 1, generator, progress)
    prepared = prefixed("dplot", Dplot.prepare(bundle, given))
    prepared |= measure_classes(model, source, len(manifest.classes), progress)
    size = settings.window or manifest.batch_size
    given = replace(
        given, source=replace(source, batch_size=size), rate_scale=size / manifest.batch_size
    )
    for key, kind in _other_methods(bundle, settings).items():
        # Each draws apart, so that what it gets does not depend on the others.
        own = replace(given, generator=torch.Generator().manual_seed(settings.seed))
        prepared |= prefixed(key, kind.prepare(bundle, own))

    preparation = (
        manifest.preparation
        | settings.model_dump(
            include={"source", "seed", "threshold", "rechecks", "warmup_samples", "window"}
        )
        | {
            "source_images": len(images),
            "source_sha256": images.sha256,
            "official_source": images.official,
            "batch_size": batch_size,
            "clean_accuracy": accuracy,
        }
    )
    manifest = bundle.manifest.model_copy(update={"preparation": preparation})
    return replace(bundle, manifest=manifest, prepared=prepared)


def _other_methods(bundle: Bundle, settings: PrepareSettings) -> dict[str, type[Method]]:
    """Those besides DPLOT that are to be prepared, by their key in the bundle."""
    usual = ("eata", "rmt") if bundle.anatomy.head else ("eata",)
    kinds = [find_method(name).kind for name in expand(settings.methods or usual)]
    return {k.bundle_key(): k for k in kinds if k.bundle_key() != Dplot.bundle_key()}


def _measured_blocks(
    bundle: Bundle,
    source: SourceData,
    generator: torch.Generator,
    settings: PrepareSettings,
    progress: Progress,
) -> list[Block]:
    candidates = [block.name for block in bundle.manifest.blocks]
    # Rechecks draw apart, so that the warm-up is the same however many there are.
    spare = torch.Generator().manual_seed(settings.seed + 1)
    return select_blocks(
        measure_blocks(bundle.model, candidates, source, generator, progress),
        settings.threshold,
        lambda some: measure_blocks(
            bundle.model,
            some,
            source,
            spare,
            lambda _, *steps: progress("Rechecking close scores", *steps),
        ),
        settings.rechecks,
    )
