"""Turn a model and source images into a bundle, or add methods to one."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch

from stream_tta.data import open_clean_data
from stream_tta.data.image_sets import ImageSet
from stream_tta.errors import UsageError
from stream_tta.files import check_writable, staged_folder
from stream_tta.methods import block_selection
from stream_tta.methods.base import Method
from stream_tta.methods.choice import expand, find_method
from stream_tta.methods.dplot import Dplot
from stream_tta.methods.state import section
from stream_tta.models.alignment_places import has_batch_norm
from stream_tta.models.bundle import (
    CHECKUP,
    Bundle,
    addition_file,
    load_bundle,
    save_additions,
    save_bundle,
)
from stream_tta.models.devices import naming_memory_settings, select_device
from stream_tta.models.manifest import MANIFEST, Manifest, read_manifest
from stream_tta.models.specs import find_architecture
from stream_tta.preparation.journal import Journal, discard_journals
from stream_tta.preparation.rates import suited_learning
from stream_tta.preparation.source_model import SourceModel, open_source_model
from stream_tta.preparation.stages import Stages
from stream_tta.preparation.validation import Validation
from stream_tta.progress import OnProgress
from stream_tta.settings.preparation import PreparationSettings

log = logging.getLogger(__name__)

_OWN = ("weights", "mean", "std", "input_size", "crop", "fit")
"""The settings with which a model is no longer as it was published."""
_CLASSES_SHOWN = 5
_INHERITED = {"source", "seed", "warmup_samples", "window", "batch_size"}
"""Those that an added method takes from its bundle, unless they are given."""


@naming_memory_settings("Lower --batch-size.")
def write_bundle(
    settings: PreparationSettings, out: Path, progress: OnProgress, *, overwrite: bool
) -> None:
    kept = None if not (there := _bundle_in(out)) or overwrite else there
    _by_key(settings.methods or ())  # a mistake is named now, and not after the block selection
    images, held_out = open_source(settings), open_validation(settings)
    architecture = find_architecture(settings.model, None, settings.input_size, settings.weights)
    given = open_source_model(architecture, settings, images)
    log.info("The model takes %s.", given.preprocessing)
    first = ", ".join([*map(repr, given.classes[:_CLASSES_SHOWN]), "..."][: len(given.classes)])
    log.info("Its outputs are for these classes, in order: %s.", first)
    check_writable(out)
    if kept and (
        (kept.source_weights_sha256, kept.preprocessing, kept.classes)
        != (given.sha256, given.preprocessing, list(given.classes))
        or kept.preparation.get("source_sha256") != (images.sha256 if images else None)
    ):
        raise _taken(out)  # before the long work, where it shows so early
    bundle = make_bundle(given, images, held_out, settings, progress, out)
    with staged_folder(out) as scratch:
        additions = (made := save_bundle(bundle, scratch)).additions
        if kept and not (
            (made.fingerprint, made.flip) == (kept.fingerprint, kept.flip)
            and kept.additions.items() <= additions.items()
        ):
            raise _taken(out)
    for stale in {path.name for path in out.glob("prepared-*.safetensors")} - additions.keys():
        (out / stale).unlink()
    discard_journals(out)


def make_bundle(
    given: SourceModel,
    images: ImageSet | None,
    held_out: ImageSet | None,
    settings: PreparationSettings,
    progress: OnProgress,
    out: Path | None = None,
) -> Bundle:
    """In memory. Finished stages are kept in `out`, if there is one."""
    manifest = Manifest(
        architecture=given.architecture.name,
        config=given.architecture.config,
        preprocessing=given.preprocessing,
        classes=list(given.classes),
        source_weights_sha256=given.sha256,
        blocks=(
            block_selection.choose_blocks(given.model, settings.blocks)
            if settings.blocks
            else block_selection.shallow_blocks(given.model)
        ),
        flip=settings.flip,
        learning=suited_learning(given.model),
        preparation={"source": None, "as_published": not any(getattr(settings, s) for s in _OWN)},
    )
    bundle = Bundle(manifest, given.model, {})
    if images is not None:
        usual = () if settings.quick else ("eata", "rmt") if bundle.anatomy.head else ("eata",)
        learn = partial(Stages.learn_all, methods=_by_key(settings.methods or usual))
        return _learn(bundle, learn, images, held_out, settings, progress, out)
    if has_batch_norm(given.model):
        log.warning(
            "With no --source, %snothing is warmed up, and clean accuracy is unknown.",
            "" if settings.blocks else "the shallowest blocks are selected, ",
        )
    else:
        log.warning(
            "With no --source, a model without BatchNorm has no statistics to follow a sensor by, "
            "and gains little. Give --source a few hundred clean images. They need no labels."
        )
    if held_out is None:
        return bundle
    learn = partial(Stages.learn_methods, methods={})
    return _learn(bundle, learn, held_out, held_out, settings, progress, out)


def _learn(
    bundle: Bundle,
    learn: Callable[..., Bundle],
    images: ImageSet,
    held_out: ImageSet | None,
    settings: PreparationSettings,
    progress: OnProgress,
    out: Path | None,
) -> Bundle:
    journal = _journal(out, bundle, images, settings)
    stages = Stages(bundle, images, settings, journal, progress)
    if held_out is None:
        return learn(stages)
    held_out.labels.for_classes(bundle.manifest.classes)  # so that a misfit is named at once
    validation = Validation(held_out, settings, stages.effort)
    return validation.added_to(learn(stages), journal, progress)


@naming_memory_settings("Lower --batch-size.")
def add_methods(settings: PreparationSettings, folder: Path, progress: OnProgress) -> None:
    bundle = load_bundle(str(folder), select_device(settings.device))
    manifest, methods = bundle.manifest, _by_key(settings.methods or ())
    for key in list(methods):
        if section(bundle.prepared, key) and addition_file(key) not in manifest.additions:
            log.info("The bundle has %s already.", key)
            del methods[key]
    held_out = open_validation(settings)
    if not methods and held_out is None:
        log.info("There is nothing to add. For DPLOT's part, prepare the bundle again.")
        return
    inherited = _INHERITED - settings.model_fields_set
    inherited -= {"warmup_samples"} if manifest.preparation.get("quick") else set()
    noted = {name: value for name, value in manifest.preparation.items() if name in inherited}
    settings = settings.model_copy(update=noted)
    try:
        if (images := open_source(settings) if methods else held_out) is None:
            raise UsageError(f"{folder} was prepared without source images.")
        if methods and "source" in noted and images.sha256 != manifest.preparation["source_sha256"]:
            raise UsageError(f"{settings.source} is not what {folder} was prepared on.")
    except UsageError as error:
        raise UsageError(f"{error} Give --source." if "source" in noted else error) from error
    check_writable(folder)
    learn = partial(Stages.learn_methods, methods=methods)
    prepared = _learn(bundle, learn, images, held_out, settings, progress, folder).prepared
    keys = [*methods, *[CHECKUP] * (held_out is not None)]
    with staged_folder(folder) as scratch:
        save_additions(manifest, {key: section(prepared, key) for key in keys}, scratch)
    discard_journals(folder)


def open_source(settings: PreparationSettings) -> ImageSet | None:
    if settings.source is None:
        return None
    return open_clean_data(settings.source, settings.cache, settings.bit_depth, training=True)


def open_validation(settings: PreparationSettings) -> ImageSet | None:
    if settings.validation is None:
        return None
    return open_clean_data(settings.validation, settings.cache, settings.bit_depth)


def _journal(
    out: Path | None, bundle: Bundle, images: ImageSet, settings: PreparationSettings
) -> Journal:
    own = set(PreparationSettings.model_fields) - {"methods", "cache", "source", "weights"}
    given = settings.model_dump(mode="json", include=own)
    return Journal(
        out, [bundle.manifest.model_dump_json(), images.sha256, given, torch.__version__]
    )


def _by_key(names: Iterable[str]) -> dict[str, type[Method]]:
    """Those besides DPLOT that have something to prepare, by their key in the bundle."""
    kinds = [find_method(name).kind for name in expand(names)]
    done = Dplot.bundle_key(), Method.bundle_key()
    return {kind.bundle_key(): kind for kind in kinds if kind.bundle_key() not in done}


def _bundle_in(out: Path) -> Manifest | None:
    if (out / MANIFEST).exists():
        try:
            return read_manifest(out)
        except UsageError as error:
            raise UsageError(
                f"{out} has a {MANIFEST} that is not a bundle's. Give --out another folder."
            ) from error
    if out.is_dir() and any(out.glob("*.safetensors")):
        raise UsageError(f"{out} holds weights that are not a bundle's. Give --out another folder.")
    return None


def _taken(out: Path) -> UsageError:
    return UsageError(
        f"{out} holds another bundle, which any pipeline or saved state that uses it still needs. "
        "Give --out another folder, or add --overwrite."
    )
