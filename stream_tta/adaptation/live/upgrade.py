"""Opens a live sensor's state of snapshot versions 1 and 2, which knew of no levels."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.live.differences import LIVE
from stream_tta.adaptation.live.policy import POLICY
from stream_tta.adaptation.live.trainer import Trainer
from stream_tta.methods.state import prefixed, section
from stream_tta.models.norms import read_statistics
from stream_tta.models.twin import weights_of

_WINDOW = 20
"""The frames that version 1 tracked together."""
_DISSENTS = 0.05, 0.15
"""Those at which version 2 gave the adapted model none of the answer, and all of it."""
_GAIN = {"total": 11.0, "squares": 4.0}
"""The lasting evidence that a sensor which had been learning starts from: just enough."""


def is_current(state: Mapping[str, Tensor]) -> bool:
    return "learning.proven" in state


def upgraded(
    state: Mapping[str, Tensor], fresh: Mapping[str, Tensor], trainer: Trainer
) -> dict[str, Tensor]:
    """It keeps its weights, statistics and frames, and is on trial in every condition.

    `fresh` fills in what it lacks.
    """
    method, source = trainer.example, read_statistics(trainer.example.bundle.model.network).cpu()
    own = {**fresh, **(_from_version_1(state) if "window.pixels" in state else state)}
    own = {name: t for name, t in own.items() if not name.startswith(("method.", "checkpoint."))}
    learned, held = _model_in(state, trainer)
    kept, kept_statistics = _model_in(section(state, "checkpoint"), trainer)
    own |= learned | prefixed("checkpoint", kept and kept | {"statistics": kept_statistics})
    for name in [name for name in own if name.endswith(".group.counts")]:
        condition, number = name.removesuffix(".group.counts"), int(name.split(".")[1])
        own[f"{condition}.group.size"] = own[name][0].long()
        own[f"{condition}.group.tracked"] = own[name][1]
        row = held if number == own["statistics.current"] else own["statistics.table"][number]
        own[f"{condition}.statistics"] = torch.stack([row, row, row if learned else source])
        for part in ("gate", "drift"):
            own |= prefixed(f"{condition}.{part}", section(fresh, f"condition.0.{part}"))
        own |= prefixed(f"{condition}.drift", section(own, f"{condition}.caution.drift"))
        own[f"{condition}.gate.open"] = torch.tensor(True)
        own[f"{condition}.gate.gain.total"] = _evidence(own.get(f"{condition}.caution.dissent"))
    if "recogniser.beliefs" in own:  # a row for each of three switch rates
        own["recogniser.belief"] = own["recogniser.beliefs"][own["recogniser.evidence"].argmax()]
    if proven := method.learns * method.batch_size:
        own |= {f"learning.gain.{name}": torch.tensor(value) for name, value in _GAIN.items()}
    return own | {"learning.proven": torch.tensor(proven)}


def _model_in(state: Mapping[str, Tensor], trainer: Trainer) -> tuple[dict[str, Tensor], Tensor]:
    """The method's state, unless no update had landed, and the statistics that answered.

    The weights that answered were stored too, and are the mean of the method's.
    """
    network = copy.deepcopy(trainer.example.bundle.model.network)
    network.load_state_dict(section(state, LIVE), strict=False)
    changed = any(not t.equal(trainer.source[name]) for name, t in weights_of(network).items())
    method = prefixed("method", trainer.difference(section(state, "method")))
    return method if changed else {}, read_statistics(network).cpu()


def _evidence(dissent: Tensor | None) -> Tensor:
    """As much as keeps the adapted model's share, since a paused sensor would gather none.

    That share went by how far the two models differed, and in version 1 was the whole answer.
    """
    share = 1 if dissent is None else np.interp(float(dissent), _DISSENTS, (0, 1))
    score = max(0, share - POLICY.neutral_share) / POLICY.share_per_score
    return torch.tensor(score * POLICY.evidence_floor**0.5, dtype=torch.float64)


def _from_version_1(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """It had no conditions, so all that it had becomes the first."""
    waiting = max(0, int(state["counts.in_window"]))
    counts = [_WINDOW, _WINDOW * int(state["tracker.windows"])]
    first = {
        "group.counts": torch.tensor(counts, dtype=torch.float64),
        "group.pixels": state["window.pixels"][:waiting],
        "group.classes": state["window.classes"][:waiting],
        **prefixed("memory", section(state, "memory")),
    }
    prior = prefixed("answer_prior", section(state, "prior"))
    flight = {"flight.condition": torch.tensor(0)} if section(state, "flight") else {}
    return {**state, **prefixed("condition.0", first), **prior, **flight}
