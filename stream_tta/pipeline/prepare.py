"""Turn a checkpoint and source images into a bundle."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stream_tta.data import open_source_data
from stream_tta.data.image_set import ImageSet
from stream_tta.errors import UsageError
from stream_tta.files import staged_folder
from stream_tta.images import fit
from stream_tta.methods.block_selection import measure_blocks, select_blocks, shallow_blocks
from stream_tta.methods.source_data import SourceData
from stream_tta.methods.warm_up import warm_up
from stream_tta.models.bundle import Bundle, save_bundle
from stream_tta.models.checkpoints import count_classes, load_network, read_checkpoint
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.devices import select_device
from stream_tta.models.manifest import CHECKPOINTS, MANIFEST, Manifest, read_manifest
from stream_tta.models.specs import find_architecture
from stream_tta.progress import Progress, silent
from stream_tta.settings import PrepareSettings

log = logging.getLogger(__name__)


def prepare(settings: PrepareSettings, progress: Progress = silent) -> Path:
    """Write a bundle, in place of any that is there, and return its folder."""
    out = (settings.out or CHECKPOINTS / settings.model).expanduser()
    bundle = _plain_bundle(settings)
    _check_replaceable(out)
    images = open_source_data(settings.source) if settings.source else None
    with staged_folder(out) as scratch:
        if images is None:
            log.warning(
                "With no --source, the shallowest blocks are selected and nothing is warmed up."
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


def _plain_bundle(settings: PrepareSettings) -> Bundle:
    """The bundle as far as the checkpoint alone decides it."""
    architecture = find_architecture(settings.model)
    device = select_device(settings.device, settings.threads)
    if settings.weights is None:
        raise UsageError(
            f"{settings.model} comes with no weights. Give its checkpoint to --weights."
        )
    path = settings.weights.expanduser()
    weights = read_checkpoint(path, trust_pickle=settings.trust_pickle)
    classes = count_classes(architecture, weights)
    preprocessing = architecture.preprocessing.model_copy(
        update=settings.model_dump(include={"mean", "std"}, exclude_none=True)
    )
    model = Classifier(load_network(architecture, classes, weights), preprocessing).to(device)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    manifest = Manifest(
        architecture=architecture.name,
        preprocessing=preprocessing,
        classes=[str(number) for number in range(classes)],
        source_weights_sha256=digest,
        blocks=shallow_blocks(model),
        preparation={"source": None},
    )
    return Bundle(manifest, model, {})


def _learn_from_source(
    bundle: Bundle, images: ImageSet, settings: PrepareSettings, progress: Progress
) -> Bundle:
    manifest, model = bundle.manifest, bundle.model
    images.labels.check_within(len(manifest.classes))
    names = images.labels.names
    if names and len(names) != len(manifest.classes):
        log.warning(
            "%s names %d classes and the model has %d, so the bundle's classes go by number.",
            *(settings.source, len(names), len(manifest.classes)),
        )
        names = None

    def load(indices: list[int]) -> Tensor:
        size, crop = manifest.preprocessing.size, manifest.preprocessing.crop
        return to_images(np.stack([fit(images.read(i), size, crop) for i in indices]), model.device)

    batch_size = settings.batch_size or (64 if manifest.imagenet_scale else 128)
    source = SourceData(load, torch.tensor(images.labels.values), batch_size)
    generator = torch.Generator().manual_seed(settings.seed)
    candidates = [block.name for block in manifest.blocks]
    similarities = measure_blocks(model, candidates, source, generator, progress)
    # Rechecks draw apart, so that the warm-up is the same however many there are.
    spare = torch.Generator().manual_seed(settings.seed + 1)
    blocks = select_blocks(
        similarities,
        settings.threshold,
        lambda some: measure_blocks(
            model,
            some,
            source,
            spare,
            lambda _, *steps: progress("Rechecking close scores", *steps),
        ),
        settings.rechecks,
    )
    prepared = warm_up(model, source, settings.warmup_samples, generator, progress)

    preparation = settings.model_dump(
        include={"source", "seed", "threshold", "rechecks", "warmup_samples"}
    ) | {
        "source_images": len(images),
        "source_sha256": images.sha256,
        "batch_size": batch_size,
    }
    update = {
        "classes": list(names or manifest.classes),
        "blocks": blocks,
        "preparation": preparation,
    }
    return replace(bundle, manifest=manifest.model_copy(update=update), prepared=prepared)
