"""Make the built-in sample: two slices of Fashion-MNIST, and a ResNet-8 trained on it.

    python scripts/make_sample.py [FOLDER]

FOLDER holds the four idx files of Fashion-MNIST. The default is where Debian's
dataset-fashion-mnist puts them.
"""

import gzip
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file
from torch.nn import functional

from stream_tta import PrepareSettings, prepare
from stream_tta.images import Pixels
from stream_tta.models.bundle import load_bundle, save_bundle
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.specs import CIFAR_INPUTS, find_architecture
from stream_tta.sample import SAMPLE_BUNDLE, SAMPLE_SOURCE, SAMPLE_STREAM

MODEL = "cifar-resnet8"
BATCH_SIZE = 128
CLASSES = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot"

Split = tuple[Pixels, NDArray[np.uint8]]


def read_split(folder: Path, prefix: str) -> Split:
    """Grey images, padded with black from 28 to 32 pixels, and their labels."""

    def read(name: str, header: int) -> NDArray[np.uint8]:
        content = gzip.decompress((folder / f"{prefix}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images = read("images-idx3", 16).reshape(-1, 28, 28)
    return np.pad(images, ((0, 0), (2, 2), (2, 2))), read("labels-idx1", 8)


def save_slice(path: Path, split: Split, per_class: int) -> None:
    images, labels = split
    kept = np.sort(np.concatenate([np.flatnonzero(labels == c)[:per_class] for c in range(10)]))
    np.savez_compressed(path, images=images[kept], labels=labels[kept], classes=CLASSES.split())


def as_batch(grey: Pixels) -> torch.Tensor:
    return to_images(grey[..., None].repeat(3, axis=3), torch.device("cpu"))


def train(split: Split, side: int = 32, epochs: int = 4) -> Classifier:
    """Plain supervised training. Mirroring is the only augmentation, since DPLOT relies on it."""
    images, labels = split
    torch.manual_seed(0)
    architecture = find_architecture(MODEL)
    inputs = CIFAR_INPUTS.model_copy(update={"size": side})
    model = Classifier(architecture.build(10), inputs).train().requires_grad_()
    steps = len(images) // BATCH_SIZE
    optimiser = torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=5e-4, nesterov=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, total_steps=epochs * steps)
    for epoch in range(epochs):
        for batch in torch.randperm(len(images)).split(BATCH_SIZE)[:steps]:
            x = as_batch(images[batch.numpy()])
            x = torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(3), x)
            loss = functional.cross_entropy(model(x), torch.tensor(labels[batch.numpy()]).long())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        print(f"Epoch {epoch + 1} of {epochs}: last loss {loss.item():.3f}", flush=True)
    return model.eval().requires_grad_(False)


def write_bundle(model: Classifier, out: Path, **given: Any) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        weights = Path(scratch) / "weights.safetensors"
        save_file({k: v.contiguous() for k, v in model.network.state_dict().items()}, weights)
        prepare(
            PrepareSettings(
                model=MODEL, weights=weights, source="sample", out=out, overwrite=True, **given
            )
        )
    # RMT's warm-up is four times the model's size, which the sample has no room for.
    bundle = load_bundle(str(out), torch.device("cpu"))
    warmed = ("rmt.student.", "rmt.teacher.", "rmt.optimiser.")
    kept = {name: t for name, t in bundle.prepared.items() if not name.startswith(warmed)}
    save_bundle(replace(bundle, prepared=kept), out)


def calibrate(test: Split) -> None:
    """On the test set's last images, which the sample's stream does not have."""
    with tempfile.TemporaryDirectory() as scratch:
        save_slice(held_out := Path(scratch) / "held-out.npz", (test[0][::-1], test[1][::-1]), 100)
        prepare(
            PrepareSettings(add_to=str(SAMPLE_BUNDLE), validation=str(held_out), methods=("bn",))
        )


def main(folder: Path) -> None:
    training, test = read_split(folder, "train"), read_split(folder, "t10k")
    save_slice(SAMPLE_STREAM, test, per_class=200)
    save_slice(SAMPLE_SOURCE, training, per_class=200)

    model = train(training)
    answers = np.concatenate([model(as_batch(part)).argmax(1) for part in np.split(test[0], 50)])
    print(f"Error on the clean test set: {100 * (answers != test[1]).mean():.2f}%")
    write_bundle(model, SAMPLE_BUNDLE)
    calibrate(test)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist"))
