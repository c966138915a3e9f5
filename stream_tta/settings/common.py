"""Kinds of value, and settings of one field, that several commands have."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AnyHttpUrl, BeforeValidator, Field, PositiveFloat, SecretStr, field_validator

from stream_tta.errors import CheckFailedError
from stream_tta.settings.base import Settings

Names = BeforeValidator(
    lambda v: v if isinstance(v, list | tuple | None) else re.split(r"\s*,\s*", str(v).strip(" ,"))
)
Seed = Annotated[int, Field(ge=0, lt=2**32)]
_PerCent = Annotated[float, Field(ge=0, le=100)]
_WithoutUnit = BeforeValidator(lambda value: value and str(value).rstrip("x% "))


class Seeded(Settings):
    seed: Seed = 0
    """Seed of all that is random."""


class Cached(Settings):
    cache: Path | None = None
    """The folder for downloads and exported graphs. By default, stream-tta in the user's cache."""


class Decoded(Settings):
    bit_depth: int | None = Field(default=None, ge=8, le=16)
    """How many bits the camera uses in a 16-bit image, such as 12. By default, all."""


class Common(Cached, Decoded, Seeded):
    """Of whatever reads images."""


class Paced(Settings):
    speed: Annotated[PositiveFloat | None, _WithoutUnit] = None
    """Simulated seconds in a real one. By default, as many as can be."""


class Shown(Settings):
    thumbnails: bool = True
    """Keep small copies of each sensor's latest frames, for the dashboard and the report."""


class Alerting(Settings):
    error_limit: Annotated[_PerCent | None, _WithoutUnit] = Field(default=None, title="PERCENT")
    """Raise an alert when a sensor's recent error, as estimated, is above so many per cent. By
    default 25, or in a run the scenario file's."""
    silence_timeout: float = Field(default=300, ge=1)
    """Seconds with no frame after which a sensor is silent. A slow one gets five of its gaps."""
    webhook: SecretStr | None = Field(default=None, title="URL")
    """Post each alert there, as JSON. Prefer STREAM_TTA_WEBHOOK: other users can see flags."""

    @field_validator("webhook")
    @classmethod
    def _a_web_address(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            return url and SecretStr(str(AnyHttpUrl(url.get_secret_value())))
        except ValueError:
            raise ValueError("give an address that begins with http:// or https://") from None


class Gated(Settings):
    fail_above: Annotated[_PerCent | None, _WithoutUnit] = None
    """Exit with 1 if the error over all frames is above so many per cent."""

    def enforce_limit(self, results: Mapping[str, Any]) -> None:
        if (limit := self.fail_above) is None:
            return
        if (error := results["error"]) is None:
            raise CheckFailedError(
                "Nothing is scored, so the error is not known to be within --fail-above"
            )
        if error > limit:
            raise CheckFailedError(f"The error of {error:.2f}% is above --fail-above {limit:g}")
