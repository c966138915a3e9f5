"""The settings that several methods have."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn
from torch.optim import Optimizer

from stream_tta.errors import UsageError, unknown_name
from stream_tta.methods.training import adam, sgd
from stream_tta.models.classifier import Classifier
from stream_tta.models.manifest import Manifest
from stream_tta.models.norms import norm_parameters

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Rates:
    adam_rate: Amount = 1e-3
    """For CIFAR, and any task of its scale."""
    sgd_rate: Amount = 2.5e-4
    """With Nesterov momentum, for ImageNet and any task of its scale."""

    def optimiser(self, parameters: Iterable[Tensor], manifest: Manifest) -> Optimizer:
        if manifest.imagenet_scale:
            return sgd(parameters, self.sgd_rate * manifest.learning.rate)
        return adam(parameters, self.adam_rate * manifest.learning.rate)


@dataclass(frozen=True)
class Selection:
    """The parameters that are trained by entropy."""

    trains: str = "norms"
    """norms, blocks (the selected ones), or one block's name."""
    threshold: Annotated[float, Field(ge=0, lt=1)] | None = None
    """Select again, from the bundle's scores."""

    def parameters(self, model: Classifier, manifest: Manifest) -> list[nn.Parameter]:
        if self.threshold is not None and self.trains != "blocks":
            raise UsageError("A threshold selects blocks, so it needs +trains=blocks.")
        if self.trains != "norms":
            suited = set(suited_parameters(model, manifest))
            whole = model.block_parameters(self.blocks(manifest))
            return [parameter for parameter in whole if parameter in suited] or whole
        if not (norms := norm_parameters(model)):
            raise UsageError(
                f"{manifest.architecture} has no norm layer to train. Use --method dplot."
            )
        return norms

    def blocks(self, manifest: Manifest) -> tuple[str, ...]:
        names = [block.name for block in manifest.blocks]
        if self.trains in names:
            return (self.trains,)
        if self.trains != "blocks":
            raise unknown_name("value of trains", self.trains, ["norms", "blocks", *names])
        if self.threshold is None:
            return manifest.selected_blocks
        if not (above := [b.name for b in manifest.blocks if (b.score or 0) > self.threshold]):
            raise UsageError(
                "The bundle has no block scores for a threshold. "
                "Run 'stream-tta prepare' with --source, and without --blocks."
            )
        return tuple(above)


def suited_parameters(model: Classifier, manifest: Manifest) -> list[nn.Parameter]:
    """For a method that trains the whole network."""
    return norm_parameters(model) if manifest.learning.trains == "norms" else [*model.parameters()]


def given_or(given: float | None, default: float) -> float:
    return default if given is None else given
