"""Compares a bundle of an `hf:` model with transformers' own processor and model.

python benchmarks/hub_logits.py --bundle BUNDLE --images FOLDER
"""

from pathlib import Path

import torch
from PIL import Image
from transformers import pipeline

from stream_tta import ModelSettings, launch
from stream_tta.images import decode
from stream_tta.models.bundle import load_bundle
from stream_tta.models.classifier import to_images


class Settings(ModelSettings):
    images: Path
    """A folder with JPEG files at any depth."""


@torch.no_grad()
def main(settings: Settings) -> None:
    """Print the largest gap between the two's logits, and how many answers are alike."""
    bundle = load_bundle(settings.bundle, torch.device("cpu"))
    theirs = pipeline("image-classification", bundle.manifest.architecture.removeprefix("hf:"))
    gaps, alike = [], 0
    for path in sorted(settings.images.rglob("*.[jJ][pP]*[gG]")):
        wanted = theirs.model(**theirs.preprocess(Image.open(path))).logits
        pixels = bundle.manifest.preprocessing.fit(decode(path))
        logits = bundle.model(to_images(pixels[None], bundle.model.device))
        gaps.append((logits - wanted).abs().max().item())
        alike += int(logits.argmax() == wanted.argmax())
    print(f"{alike} of {len(gaps)} answers are alike. Logits differ by at most {max(gaps):.1e}.")


if __name__ == "__main__":
    launch(main)
