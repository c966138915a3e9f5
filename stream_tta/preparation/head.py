"""Fits a linear head to a backbone's features, by logistic regression."""

import logging

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from stream_tta.methods.source_data import SourceData
from stream_tta.models.classifier import Classifier
from stream_tta.models.structure import find_anatomy
from stream_tta.progress import OnProgress

log = logging.getLogger(__name__)

IMAGES = 20_000
PENALTIES = (300, 100, 30, 10, 1)
"""On the weights' squares, against the sum of the images' losses."""
HELD_OUT = 0.2


def fit_head(
    model: Classifier, source: SourceData, classes: int, progress: OnProgress
) -> dict[str, Tensor]:
    """Its weight and bias, with the penalty that does best on images that are held out."""
    batches, anatomy, rows = source.sample(torch.Generator(), IMAGES), find_anatomy(model), []
    for done, batch in enumerate(batches, start=1):
        rows.append(anatomy.features_and_logits(model, source.load(batch))[0].cpu())
        progress("Taking features for a head", done, len(batches))
    features, labels = torch.cat(rows), source.labels[[i for batch in batches for i in batch]]
    mean, deviation = features.mean(0), features.std(0).clamp(min=1e-6)
    features, held = (features - mean) / deviation, max(1, int(HELD_OUT * len(labels)))

    def held_out(penalty: float) -> tuple[float, float, float]:
        logits = linear(
            features[:held], *_regress(features[held:], labels[held:], classes, penalty)
        )
        right = (logits.argmax(1) == labels[:held]).double().mean().item()
        return cross_entropy(logits, labels[:held]).item(), right, penalty

    _, right, penalty = min(map(held_out, PENALTIES))
    log.info("The head gets %.1f%% right, of %d images that it has not seen.", 100 * right, held)
    weight, bias = _regress(features, labels, classes, penalty)
    return {"weight": weight / deviation, "bias": bias - (weight / deviation) @ mean}


@torch.enable_grad()
def _regress(features: Tensor, labels: Tensor, classes: int, penalty: float) -> list[Tensor]:
    weight = torch.zeros(classes, features.shape[1], requires_grad=True)
    bias = torch.zeros(classes, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        size = weight.square().sum() + bias.square().sum() / 100
        total = cross_entropy(linear(features, weight, bias), labels)
        total = total + penalty * size / (2 * len(labels))
        total.backward()
        return total.detach()

    optimiser.step(loss)
    return [weight.detach(), bias.detach()]
