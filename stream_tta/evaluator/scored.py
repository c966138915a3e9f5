"""The latest scored frames, so that a second label can take the first one's place.

There is a row for every frame, so they are packed: 54 bytes each, found by a hash of sensor and id.
"""

import hashlib
import json
import struct
import zlib
from typing import NamedTuple

import numpy as np

from stream_tta.errors import check_version
from stream_tta.evaluator.waiting import Key

_HASH_BYTES = 8
VERSION = 2
_FIRST_ROW, _ADDED = struct.Struct("<q3iH"), struct.Struct("<q3hfHI")
_ROW = struct.Struct(_FIRST_ROW.format + _ADDED.format[1:])
STEPS = 1024
"""Shares are kept in so many steps, and weights in 16ths, so that their sums are exact."""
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
    place: int = -1
    """Among the sensor's predictions. Version 1 did not keep it."""
    risk: float | None = None
    frozen_risk: float | None = None
    margin: float | None = None
    weight: float = 1
    bundle: int = -1
    """Its number among the partition's, if the prediction named one."""
    drawn: bool = False
    """Whether its label has a weight from a random draw. A row has that weight's negative."""

    @property
    def differs(self) -> bool:
        return self.frozen_label not in (None, self.label)


class Scored:
    def __init__(self, most: int, saved: bytes | None = None) -> None:
        self._most = most
        line, _, body = (saved or b"[]").partition(b"\n")
        header = json.loads(line)
        version, domains = (
            (1, header) if isinstance(header, list) else (header["version"], header["domains"])
        )
        check_version("A list of scored frames", version, VERSION)
        size = (_FIRST_ROW if version == 1 else _ROW).size
        split = len(body) // (_HASH_BYTES + size) * _HASH_BYTES
        self._hashes, self._rows = bytearray(body[:split]), bytearray(body[split:])
        if version == 1:
            unknown, starts = _ADDED.pack(-1, -1, -1, -1, 1, 0, 0), range(split, len(body), size)
            self._rows = bytearray().join(body[at : at + size] + unknown for at in starts)
        self._domains: list[Domain] = [(name, severity) for name, severity in domains]
        self._numbers = {domain: number for number, domain in enumerate(self._domains)}

    def __len__(self) -> int:
        return len(self._hashes) // _HASH_BYTES

    def save(self) -> bytes:
        header = json.dumps({"version": VERSION, "domains": self._domains})
        return b"".join([header.encode(), b"\n", self._hashes, self._rows])

    def add(self, key: Key, score: Score) -> None:
        self._hashes += _hash(key)
        self._rows += self._pack(score, _tag(key[0]))
        if (excess := len(self) - self._most) > 0:
            del self._hashes[: excess * _HASH_BYTES], self._rows[: excess * _ROW.size]

    def forget(self, sensor: str) -> None:
        """The rows of version 1 do not say whose they are, and stay."""
        rows = np.frombuffer(bytes(self._rows), np.uint8).reshape(-1, _ROW.size)
        if not (kept := rows[:, -4:].copy().view("<u4")[:, 0] != _tag(sensor)).all():
            self._rows = bytearray(rows[kept].tobytes())
            self._hashes = bytearray(np.frombuffer(bytes(self._hashes), np.uint64)[kept].tobytes())

    def find(self, key: Key) -> int | None:
        """The place of the latest row for a frame. It holds until the next `add`."""
        hashes, wanted = (np.frombuffer(b, np.uint64) for b in (self._hashes, _hash(key)))
        places = np.flatnonzero(hashes == wanted[0])
        return int(places[-1]) if len(places) else None

    def __getitem__(self, place: int) -> Score:
        row = _ROW.unpack_from(self._rows, place * _ROW.size)
        number, label, frozen, truth, domain, own_place, *steps, weight, bundle, _ = row
        answers = label, None if frozen < 0 else frozen, truth, self._domains[domain]
        shares = (None if step < 0 else step / STEPS for step in steps)
        return Score._make(
            (number, *answers, own_place, *shares, abs(weight), bundle - 1, weight < 0)
        )

    def __setitem__(self, place: int, score: Score) -> None:
        tag = _ROW.unpack_from(self._rows, place * _ROW.size)[-1]
        self._rows[place * _ROW.size : (place + 1) * _ROW.size] = self._pack(score, tag)

    def _pack(self, score: Score, tag: int) -> bytes:
        if score.domain not in self._numbers:
            self._numbers[score.domain] = len(self._domains)
            self._domains.append(score.domain)
        frozen = -1 if score.frozen_label is None else score.frozen_label
        classes = (min(number, _NO_CLASS) for number in (score.label, frozen, score.truth))
        shares = score.risk, score.frozen_risk, score.margin
        steps = (-1 if share is None else round(share * STEPS) for share in shares)
        domain = self._numbers[score.domain]
        weight = -score.weight if score.drawn else score.weight
        added = score.place, *steps, weight, score.bundle + 1, tag
        return _ROW.pack(score.number, *classes, domain, *added)


def stepped(share: float | None) -> float | None:
    return None if share is None else round(share * STEPS) / STEPS


def stepped_weight(weight: float) -> float:
    return float(np.float32(round(16 * weight) / 16))


def _tag(sensor: str) -> int:
    return zlib.crc32(sensor.encode())


def _hash(key: Key) -> bytes:
    sensor, frame_id = key
    text = f"{len(sensor)}:{sensor}{frame_id}"
    return hashlib.blake2b(text.encode(), digest_size=_HASH_BYTES).digest()
