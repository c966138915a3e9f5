"""The field test's figures, as the manual shows them."""

from collections.abc import Sequence

import numpy as np

from manual_tables import markdown, measured_on, write_table

from .table import Answer, Streams, alerted_in_time, alerts, errors, split

_MODELS = {
    "mobilenetv3_small_100": "MobileNetV3",
    "convnext_atto": "ConvNeXt",
    "resnet18": "ResNet-18",
}
_REAL = {
    "signs": "Traffic signs into dusk, ResNet-14",
    **{f"car park, {key}": f"Car park, {name}" for key, name in _MODELS.items()},
    **{f"degraded car park, {key}": f"Degraded car park, {name}" for key, name in _MODELS.items()},
}
_SIMULATED = {
    "CIFAR-10, `continual`": ("cifar, continual", ""),
    "`mixed`": ("cifar, mixed", ""),
    "`correlated`": ("cifar, correlated", ""),
    "`correlated`, with `--class-prior`": ("cifar, correlated, class prior", ""),
    "The rare classes, where one has nine frames in ten": (
        "lopsided, clean",
        "other classes",
    ),
    "The same in fog": ("lopsided, fog", "other classes"),
    "One class only, through the 15 corruptions": ("one class", ""),
    "Clean frames between spells of fog": ("fog in turns", "clean"),
    "Noisy video": ("video, gaussian_noise", ""),
    "ImageNet, `continual`": ("imagenet, dplot", ""),
    "The same with `--method bn`": ("imagenet, bn", ""),
    "The first 99 clean frames after `continual`": ("imagenet, dplot", "first clean frames"),
    "The later ones": ("imagenet, dplot", "clean from the 100th"),
    **{
        f"A car park camera once it is cleaned, {name}": (
            f"cleaned car park, {key}",
            "after cleaning",
        )
        for key, name in _MODELS.items()
    },
}
_TELLING_FRAMES = 200
"""Of a class under one seed. The signs' mistakes come 20 frames at a time."""


def write_tables(seeds: Sequence[Streams]) -> None:
    runs = f"mean of {len(seeds)} seeds" if len(seeds) > 1 else "one seed"
    headers = [f"Per cent wrong, {runs}", "Frozen", "Adapted", "Worst camera", "Worst class"]
    rows = (_real(title, [one[stream] for one in seeds]) for stream, title in _REAL.items())
    write_table("real-cameras", markdown(headers, rows))
    simulated = (
        [title, *(f"{one:.1f}" for one in errors(split(seeds[0][stream], "part")[part]))]
        for title, (stream, part) in _SIMULATED.items()
    )
    write_table("streams", markdown(["Stream", "Frozen", "Adapted"], simulated))
    headers = ["Under each seed", "Alerts, as it is", "Degraded cameras found within 300 frames"]
    write_table("alerts", markdown(headers, (_alerts(key, seeds) for key in _MODELS)))
    write_table("field-machine", measured_on())


def _real(title: str, runs: Sequence[Sequence[Answer]]) -> list[str]:
    frozen, live = np.transpose([errors(run) for run in runs])
    spread = f" ({live.min():.1f} to {live.max():.1f})" if len(runs) > 1 else ""
    adapted = f"**{live.mean():.1f}**{spread}"
    worst = (_least_gain(runs, field) for field in ("camera", "truth"))
    return [title, f"{frozen.mean():.1f}", adapted, *worst]


def _least_gain(runs: Sequence[Sequence[Answer]], field: str) -> str:
    groups = split([one for run in runs for one in run], field).values()
    known = [errors(own) for own in groups if len(own) >= _TELLING_FRAMES * len(runs)]
    frozen, live = max(known, key=lambda pair: pair[1] - pair[0])
    return f"{frozen:.1f} → {live:.1f}" if len(known) > 1 else ""


def _alerts(model: str, seeds: Sequence[Streams]) -> list[str]:
    raised = (str(alerts(one[f"car park, {model}"])) for one in seeds)
    found = [alerted_in_time(one[f"degraded car park, {model}"]) for one in seeds]
    counts = ", ".join(str(sum(own)) for own in found)
    return [_MODELS[model], ", ".join(raised), f"{counts} of {len(found[0])}"]
