"""The page's files. A report has them all inside, with its data."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment
from pydantic_core import to_json

from stream_tta.reporting.page.terms import TERMS
from stream_tta.reporting.page.view import View

REPORT = "report.html"
_POLICY = (
    "default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'; base-uri 'none'; "
    "form-action 'none'; script-src {}"
)
"""The browser itself then refuses any outside request."""


def scripts() -> dict[str, str]:
    own = "\n".join(map(_read, ("place.js", "zoom.js", "charts.js", "sensors.js", "page.js")))
    return {"page.js": own, "plotly.js": _read("vendor/plotly-basic.min.js")}


def as_json(content: Mapping[str, Any]) -> bytes:
    """Safe inside a script element too."""
    return to_json(content, inf_nan_mode="null").replace(b"<", rb"\u003c")


def live_page() -> str:
    return _render(_POLICY.format("'self'; connect-src 'self'"), None)


def write_page(content: Mapping[str, Any], target: Path) -> None:
    page = _render(_POLICY.format("'unsafe-inline'"), as_json(content).decode())
    target.write_text(page, encoding="utf-8")


def write_report(view: View, target: Path) -> None:
    write_page(whole_of(view), target)


def whole_of(view: View) -> dict[str, Any]:
    """For a page that has no server to ask, or soon will have none."""
    names = [row["sensor"] for row in view.results["sensors"]]
    # Pairs, since a name such as __proto__ is no safe key in JavaScript.
    scopes = [(name, view.scope(name)) for name in names if len(names) > 1]
    return view.overview() | view.scope() | {"scopes": scopes, "sights": view.previews(names)}


def _render(policy: str, data: str | None) -> str:
    template = Environment(autoescape=True).from_string(_read("page.html"))
    inline = scripts() if data else {}
    return template.render(
        policy=policy, style=_read("page.css"), scripts=inline, data=data, terms=TERMS
    )


def _read(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")
