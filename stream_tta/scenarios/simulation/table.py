"""What every table of a scenario file shares: its keys are checked by name."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from stream_tta.durations import parse_duration
from stream_tta.errors import unknown_name

Time = Annotated[int, BeforeValidator(parse_duration)]
Span = Annotated[Time, Field(gt=0)]
Severity = Annotated[float, Field(ge=0, le=5)]


def plain(word: str) -> str:
    return word.strip().lower().replace("-", "_").replace(" ", "_")


def choose(kind: str, given: object, choices: Iterable[str]) -> str:
    valid = list(choices)
    if (word := plain(str(given))) not in valid:
        raise ValueError(unknown_name(kind, str(given)[:50], valid))
    return word


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("it should be a table of keys and values")
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        values = {choose("key", key, keys): value for key, value in given.items()}
        if len(values) < len(given):
            raise ValueError("it has one key in two spellings. Keep one")
        return values
