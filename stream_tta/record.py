"""What all records have in common."""

from typing import Annotated

import msgpack
from pydantic import BaseModel, ConfigDict, Field

VERSION = 1
MAX_NAME_LENGTH = 256

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class Record(BaseModel):
    """Fields that we do not know are ignored, so that they can be added within a version."""

    model_config = ConfigDict(strict=True, frozen=True, use_attribute_docstrings=True)

    def pack(self) -> bytes:
        packed: bytes = msgpack.packb({"version": VERSION, **vars(self)})
        return packed
