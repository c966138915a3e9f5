"""A network as files that PyTorch loads with nothing of ours installed."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from stream_tta.models.checkpoints import count_classes, load_network
from stream_tta.models.classifier import Classifier
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.specs import find_architecture


def export_network(
    spec: str, preprocessing: Preprocessing, weights: Mapping[str, Tensor], folder: Path, stem: str
) -> None:
    """Write STEM.pt, a state dict, and STEM.pt2, a program from RGB in [0, 1] to logits."""
    torch.save(dict(weights), folder / f"{stem}.pt")
    architecture = find_architecture(spec)
    network = load_network(architecture, count_classes(architecture, weights), weights)
    model = Classifier(network, preprocessing)
    model.lay_out(torch.contiguous_format)
    example = torch.zeros(2, 3, model.size, model.size)
    program = torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    program.example_inputs = None  # they would be stored as a pickle
    torch.export.save(program, folder / f"{stem}.pt2")
