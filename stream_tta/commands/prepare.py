from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from stream_tta.errors import UsageError
from stream_tta.models.manifest import (
    Learning,
    Manifest,
    default_folder,
    locate_bundle,
    read_manifest,
)
from stream_tta.progress import OnProgress, silent
from stream_tta.reporting.speed import costs_report
from stream_tta.reporting.tables import blocks_table
from stream_tta.reporting.terminal import TerminalView, show
from stream_tta.settings.base import flag
from stream_tta.settings.preparation import PreparationSettings

_FIXED = {"model", "out", "weights", "mean", "std", "input_size", "classes", "blocks"}
_FIXED |= {"crop", "fit"}


class PrepareSettings(PreparationSettings):
    model: str = ""
    """hf:NAME_OR_FOLDER, timm:NAME_OR_FOLDER, onnx:FILE, torchvision:NAME, python:MODULE:FACTORY,
    robustbench:DATASET/NAME, cifar-resnet20 (any depth 6n+2), or sample."""
    out: Path | None = None
    """The bundle's folder. By default, checkpoints/MODEL."""
    add_to: str | None = Field(default=None, min_length=1, title="BUNDLE")
    """A bundle to add --methods or --validation to, in place of a --model. Its sensors keep their
    state."""
    overwrite: bool = False
    """Replace another bundle in --out. Sensors that have adapted from it still need it."""

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        if not (self.model or self.add_to):
            raise UsageError("--model is required, as in --model timm:resnet18.a1_in1k.")
        if self.add_to and not (self.methods or self.validation):
            raise UsageError("--add-to adds to a bundle. Give --methods, or --validation.")
        if self.add_to and (fixed := sorted(_FIXED & self.model_fields_set)):
            raise UsageError(f"--add-to keeps the bundle's own {flag(fixed[0])}. Leave it out.")
        return self


def prepare(settings: PrepareSettings, progress: OnProgress = silent) -> Path:
    """Write a bundle, and return its folder."""
    from stream_tta.models.threads import using_threads
    from stream_tta.preparation.bundle import add_methods, write_bundle

    out = (settings.out or default_folder(settings.model)).expanduser()
    if settings.add_to:
        out = locate_bundle(settings.add_to)
        if settings.add_to == "sample":
            raise UsageError("The built-in bundle stays as it is. Prepare --model sample instead.")
    with using_threads(settings.threads):
        if settings.add_to:
            add_methods(settings, out, progress)
        else:
            write_bundle(settings, out, progress, overwrite=settings.overwrite)
    return out


def main(settings: PrepareSettings) -> None:
    with TerminalView() as view:
        folder = prepare(settings, view.progress)
    if settings.add_to:
        print(f"The bundle in {folder} is ready. Restart its workers to use what is new.")
    else:
        _describe(read_manifest(folder))
        _describe_costs(folder)
        print(f"Wrote the bundle to {folder}.")


def _describe_costs(folder: Path) -> None:
    from stream_tta.models.bundle import load_bundle
    from stream_tta.models.devices import find_device
    from stream_tta.speed.costs import costs_of

    show(costs_report(costs_of(load_bundle(str(folder), find_device("cpu")))))


def _describe(manifest: Manifest) -> None:
    if any(block.score is not None for block in manifest.blocks):
        show(blocks_table(manifest.blocks))
    elif manifest.learning.trains == "all":
        chosen = manifest.selected_blocks
        print(f"DPLOT trains {len(chosen)} of {len(manifest.blocks)} blocks, up to {chosen[-1]}.")
    if (accuracy := manifest.preparation.get("clean_accuracy")) is not None:
        print(f"Clean accuracy on the source images: {accuracy:.1f}%.")
    if not (learning := manifest.learning).rate:
        print("The methods will learn nothing, and only follow a camera's statistics.")
    elif learning != Learning():
        what = "only the norm layers" if learning.trains == "norms" else "the network"
        print(f"The methods will train {what}, at {learning.rate:g} of their papers' rates.")
    if trial := manifest.preparation.get("trial"):
        print(
            f"On {trial['frames']} frames with noise, blur and spatter, dplot had "
            f"{trial['error']:.1f}% error, and the frozen model {trial['frozen_error']:.1f}%."
            + ("" if trial["labelled"] else " Its answers to the clean images stood in for labels.")
        )
        if weight := manifest.least_frozen_weight:
            print(
                f"Both together had {trial['blended_error']:.1f}%, so the frozen model will keep "
                f"at least {weight:.0%} of each answer in live mode."
            )
    if faults := manifest.preparation.get("faults"):
        found = (f"{o['fault']} {o['frozen_error']:.0f}% to {o['error']:.0f}%" for o in faults)
        print(f"In a hard trial, tracking took the error in {', '.join(found)}.")
        print("Live mode allows for that, and trusts the model less where it was wrong and sure.")
