"""A sensor's state as chunks of bytes.

The bytes are a run of msgpack objects: a map of plain values, then safetensors files that share
the tensors between them. Many small files, and not one large, keep any single call from holding
the interpreter's lock for long, or from doubling the state in memory.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import msgpack
from safetensors.torch import load
from torch import Tensor

from stream_tta.adaptation.state import SensorState
from stream_tta.models.bundle import tensors_to_bytes
from stream_tta.spill_store import CHUNK_BYTES, cut_into_chunks


def to_chunks(state: SensorState) -> Iterator[bytes]:
    objects = chain([state.values], map(tensors_to_bytes, _groups(state.tensors)))
    return cut_into_chunks(map(msgpack.packb, objects))


def _groups(tensors: Mapping[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    group: dict[str, Tensor] = {}
    size = 0
    for name in sorted(tensors):
        group[name] = tensors[name]
        size += group[name].nbytes
        if size >= CHUNK_BYTES:
            yield group
            group, size = {}, 0
    yield group


def from_chunks(chunks: Iterable[bytes]) -> SensorState:
    objects = _objects(chunks)
    values = next(objects)
    return SensorState(values, {name: t for file in objects for name, t in load(file).items()})


def values_of(chunks: Iterable[bytes]) -> Mapping[str, Any]:
    """The plain values, without reading on to the tensors."""
    values: Mapping[str, Any] = next(_objects(chunks))
    return values


def _objects(chunks: Iterable[bytes]) -> Iterator[Any]:
    unpacker = msgpack.Unpacker(max_buffer_size=0)  # 0 lifts the limit to 4 GiB for one tensor
    for chunk in chunks:
        unpacker.feed(chunk)
        yield from unpacker
