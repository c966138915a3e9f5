"""A sensor's latest answers to frames that are marked `once`, by the frames' ids.

They are among its notes, and so in its snapshots: a digest of the frame, and then the prediction.
"""

from typing import Any

import msgpack

from stream_tta.prediction import Prediction
from stream_tta.transport.frames import DIGEST_BYTES
from stream_tta.transport.records import BadRecordError

REMEMBERED = 1000

Notes = dict[str, bytes]


def is_repeat(notes: Notes, frame_id: str, digest: bytes) -> bool:
    """If not, the frame is noted."""
    if frame_id in notes:
        if not notes[frame_id].startswith(digest):
            raise BadRecordError("reused id: the sensor has had another image with it")
        return True
    notes[frame_id] = digest
    if len(notes) > REMEMBERED:
        del notes[next(iter(notes))]
    return False


def remember(notes: Notes, prediction: Prediction) -> None:
    if len(notes.get(prediction.id, b"")) == DIGEST_BYTES:
        notes[prediction.id] += prediction.pack()


def first_answer(notes: Notes, frame_id: str) -> dict[str, Any] | None:
    packed = notes[frame_id][DIGEST_BYTES:]
    return msgpack.unpackb(packed) if packed else None
