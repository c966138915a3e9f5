"""The latest scored frames, so that a second label can take the first one's place.

There is a row for every frame, so they are packed: 30 bytes each, found by a hash of sensor and id.
"""

import hashlib
import json
import struct
from typing import NamedTuple

import numpy as np

from stream_tta.evaluator.waiting import Key

_HASH_BYTES = 8
_ROW = struct.Struct("<q3iH")
_NO_CLASS = 2**31 - 1
"""Stands for any larger number too: no model has so many classes."""

Domain = tuple[str, float]
"""With its severity."""


class Score(NamedTuple):
    number: int
    """Among the sensor's predictions or, where windows follow time, in hundredths of a window."""
    label: int
    frozen_label: int | None
    truth: int
    domain: Domain


class Scored:
    def __init__(self, most: int, saved: bytes | None = None) -> None:
        self._most = most
        domains, _, body = (saved or b"[]").partition(b"\n")
        split = len(body) // (_HASH_BYTES + _ROW.size) * _HASH_BYTES
        self._hashes, self._rows = bytearray(body[:split]), bytearray(body[split:])
        self._domains: list[Domain] = [(name, severity) for name, severity in json.loads(domains)]
        self._numbers = {domain: number for number, domain in enumerate(self._domains)}

    def __len__(self) -> int:
        return len(self._hashes) // _HASH_BYTES

    def save(self) -> bytes:
        return b"".join([json.dumps(self._domains).encode(), b"\n", self._hashes, self._rows])

    def add(self, key: Key, score: Score) -> None:
        self._hashes += _hash(key)
        self._rows += self._pack(score)
        if (excess := len(self) - self._most) > 0:
            del self._hashes[: excess * _HASH_BYTES], self._rows[: excess * _ROW.size]

    def find(self, key: Key) -> int | None:
        """The place of the latest row for a frame. It holds until the next `add`."""
        hashes, wanted = (np.frombuffer(b, np.uint64) for b in (self._hashes, _hash(key)))
        places = np.flatnonzero(hashes == wanted[0])
        return int(places[-1]) if len(places) else None

    def __getitem__(self, place: int) -> Score:
        number, label, frozen, truth, domain = _ROW.unpack_from(self._rows, place * _ROW.size)
        return Score(number, label, None if frozen < 0 else frozen, truth, self._domains[domain])

    def __setitem__(self, place: int, score: Score) -> None:
        self._rows[place * _ROW.size : (place + 1) * _ROW.size] = self._pack(score)

    def _pack(self, score: Score) -> bytes:
        if score.domain not in self._numbers:
            self._numbers[score.domain] = len(self._domains)
            self._domains.append(score.domain)
        frozen = -1 if score.frozen_label is None else score.frozen_label
        classes = (min(number, _NO_CLASS) for number in (score.label, frozen, score.truth))
        return _ROW.pack(score.number, *classes, self._numbers[score.domain])


def _hash(key: Key) -> bytes:
    sensor, frame_id = key
    text = f"{len(sensor)}:{sensor}{frame_id}"
    return hashlib.blake2b(text.encode(), digest_size=_HASH_BYTES).digest()
