"""The JSON form of a record: the same map, with bytes in Base64."""

import base64
import re
from typing import Any

import msgpack
import pydantic_core

START = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_AROUND_BASE64 = re.compile(r"^data:[^,]{0,100},|[\r\n]")


def from_json(content: bytes) -> dict[str, Any]:
    """Any fault is a ValueError. `version` may be left out."""
    fields = pydantic_core.from_json(content.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    if isinstance(image := fields.get("image"), str):
        try:
            text = _AROUND_BASE64.sub("", image).rstrip("=")
            fields["image"] = base64.b64decode(text + "=" * (-len(text) % 4), "-_", validate=True)
        except ValueError as error:
            raise ValueError("its image is not in Base64") from error
    if isinstance(shape := fields.get("shape"), list):
        fields["shape"] = list(map(_whole, shape[:4]))
    return {"version": 1} | {name: _whole(value) for name, value in fields.items()}


def _whole(value: object) -> object:
    """To JSON, 3.0 is an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def to_json(packed: bytes) -> bytes:
    """From one of our own records in msgpack."""
    fields = msgpack.unpackb(packed)
    if "image" in fields:
        fields["image"] = base64.b64encode(fields["image"]).decode()
    return pydantic_core.to_json(fields, inf_nan_mode="null")
