"""Opens a live sensor's state of snapshot version 1, which knew of no conditions."""

from collections.abc import Mapping

import torch
from torch import Tensor

from stream_tta.adaptation.live.caution import FULL_DISSENT
from stream_tta.adaptation.live.group import GROUP
from stream_tta.methods.state import prefixed, section


def is_version_1(state: Mapping[str, Tensor]) -> bool:
    return "window.pixels" in state


def upgraded(state: Mapping[str, Tensor], fresh: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """All that it had learned becomes its first condition. `fresh` fills in what it lacks.

    It had answered alone until now, and does so until the frames show that it need not.
    """
    waiting, tracked = max(0, int(state["counts.in_window"])), GROUP * int(state["tracker.windows"])
    counts = [GROUP, tracked, float(state["tracker.usual"]), 0]
    own = {
        "group.counts": torch.tensor(counts, dtype=torch.float64),
        "group.pixels": state["window.pixels"][:waiting],
        "group.classes": state["window.classes"][:waiting],
        **prefixed("memory", section(state, "memory")),
        "caution.dissent": torch.tensor(FULL_DISSENT),
        **prefixed("caution.drift", section(state, "drift")),
    }
    flight = {"flight.condition": torch.tensor(0)} if section(state, "flight") else {}
    prior = prefixed("answer_prior", section(state, "prior"))
    return {**fresh, **state, **prefixed("condition.0", own), **prior, **flight}
