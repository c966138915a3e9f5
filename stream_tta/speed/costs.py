"""What one camera costs at each level, from a bundle's sizes. `bench --sensors` measures it."""

import math
from typing import NamedTuple

from stream_tta.adaptation.live.policy import POLICY
from stream_tta.methods.options import suited_parameters
from stream_tta.models.bundle import Bundle
from stream_tta.models.norms import read_statistics
from stream_tta.models.structure import count_operations

_SOUND_BYTES = 300_000
"""Of what a sensor remembers of its frames' measures."""


class Cost(NamedTuple):
    level: str
    passes: float
    """Of a frame, in passes of the frozen model."""
    operations: float
    memory_bytes: float
    state_bytes: float


def costs_of(bundle: Bundle) -> list[Cost]:
    """With DPLOT, in one condition."""
    model, manifest = bundle.model, bundle.manifest
    operations, views = count_operations(model), 1 + manifest.flip
    frame = 3 * math.prod(model.shape)
    waiting = POLICY.group_frames / 2 * (frame + 4 * len(manifest.classes))
    tracking = _SOUND_BYTES + 3 * read_statistics(model.network).nbytes + waiting
    learning = tracking + 2 * POLICY.memory_frames(manifest.batch_size) * frame
    weights = sum(one.nbytes for one in suited_parameters(model, manifest))
    # Each view goes through two networks and back twice, and four passes judge the update.
    update = POLICY.memory_share * (5 * views + 4)
    levels = [
        ("frozen", 1, _SOUND_BYTES, _SOUND_BYTES),
        ("tracking", 2 + views, tracking, tracking),
        ("learning", 2 + views + update, learning + 3 * weights, learning + 5 * weights),
    ]
    return [Cost(level, passes, passes * operations, *sizes) for level, passes, *sizes in levels]
