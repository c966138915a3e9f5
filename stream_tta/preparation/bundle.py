"""Turn a model and source images into a bundle."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stream_tta.data import open_clean_data
from stream_tta.data.image_sets import ImageSet
from stream_tta.errors import UsageError
from stream_tta.files import staged_folder
from stream_tta.methods import block_selection
from stream_tta.methods.base import Method
from stream_tta.methods.choice import expand, find_method
from stream_tta.methods.class_statistics import measure_classes
from stream_tta.methods.dplot import Dplot
from stream_tta.methods.source_data import Preparation, SourceData
from stream_tta.methods.state import prefixed
from stream_tta.models.bundle import Bundle, save_bundle
from stream_tta.models.classifier import to_images
from stream_tta.models.devices import naming_memory_settings
from stream_tta.models.manifest import MANIFEST, Block, Manifest, read_manifest
from stream_tta.preparation.clean_accuracy import check_accuracy
from stream_tta.preparation.source_model import SourceModel, open_source_model
from stream_tta.progress import OnProgress
from stream_tta.settings.preparation import PreparationSettings

log = logging.getLogger(__name__)

_RECHECKING = "Rechecking close scores"
_OWN = ("weights", "mean", "std", "input_size", "crop")
"""The settings with which a model is no longer as it was published."""


@naming_memory_settings("Lower --batch-size.")
def write_bundle(settings: PreparationSettings, out: Path, progress: OnProgress) -> None:
    _check_replaceable(out)
    for name in expand(settings.methods or ()):
        find_method(name)  # a mistake is named now, and not after the block selection
    source = settings.source
    images = (
        open_clean_data(source, settings.cache, settings.bit_depth, training=True)
        if source
        else None
    )
    given = open_source_model(settings, images)
    manifest = Manifest(
        architecture=given.architecture,
        preprocessing=given.preprocessing,
        classes=list(_class_names(given, images)),
        source_weights_sha256=given.sha256,
        blocks=(
            block_selection.choose_blocks(given.model, settings.blocks)
            if settings.blocks
            else block_selection.shallow_blocks(given.model)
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
    bundle: Bundle, images: ImageSet, settings: PreparationSettings, progress: OnProgress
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

    noted = {"source", "seed", "threshold", "rechecks", "warmup_samples", "window"}
    preparation = {
        **manifest.preparation,
        **settings.model_dump(include=noted),
        "source_images": len(images),
        "source_sha256": images.sha256,
        "official_source": images.official,
        "batch_size": batch_size,
        "clean_accuracy": accuracy,
    }
    manifest = bundle.manifest.model_copy(update={"preparation": preparation})
    return replace(bundle, manifest=manifest, prepared=prepared)


def _other_methods(bundle: Bundle, settings: PreparationSettings) -> dict[str, type[Method]]:
    """Those besides DPLOT that are to be prepared, by their key in the bundle."""
    usual = ("eata", "rmt") if bundle.anatomy.head else ("eata",)
    kinds = [find_method(name).kind for name in expand(settings.methods or usual)]
    return {k.bundle_key(): k for k in kinds if k.bundle_key() != Dplot.bundle_key()}


def _measured_blocks(
    bundle: Bundle,
    source: SourceData,
    generator: torch.Generator,
    settings: PreparationSettings,
    progress: OnProgress,
) -> list[Block]:
    candidates = [block.name for block in bundle.manifest.blocks]
    # Rechecks draw apart, so that the warm-up is the same however many there are.
    spare = torch.Generator().manual_seed(settings.seed + 1)
    measure = partial(block_selection.measure_blocks, bundle.model)
    return block_selection.select_blocks(
        measure(candidates, source, generator, progress),
        settings.threshold,
        lambda some: measure(some, source, spare, lambda _, *at: progress(_RECHECKING, *at)),
        settings.rechecks,
    )
