"""--fail-above, for CI jobs."""

from collections.abc import Mapping
from typing import Any

from stream_tta.cli.program import fail


def gate(results: Mapping[str, Any], limit: float | None) -> None:
    if limit is None:
        return
    if results["error"] is None:
        fail(1, "Nothing is scored, so the error is not known to be within --fail-above.")
    if results["error"] > limit:
        fail(1, f"The error of {results['error']:.2f}% is above --fail-above {limit:g}.")
