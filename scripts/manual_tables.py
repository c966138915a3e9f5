"""Writes a table into the manual, wherever the lines <!-- NAME --> and <!-- end --> enclose it."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from stream_tta.models.devices import describe_processor

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def markdown(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(one.replace("|", r"\|") for one in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(headers)} |", "|---" * len(headers) + "|", *lines])


def measured_on() -> str:
    """Only Linux names its processor."""
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    processor = " ".join([*names[:1], f"({describe_processor(torch.device('cpu'))})"])
    version = torch.__version__.partition("+")[0]
    return f"Measured on {os.cpu_count()} cores, {processor}, with torch {version}."


def places(name: str) -> re.Pattern[str]:
    return re.compile(rf"<!-- {re.escape(name)} -->\n(.*?)<!-- end -->", re.DOTALL)


def write_table(name: str, table: str) -> None:
    pages = [page for page in PAGES if places(name).search(page.read_text("utf-8"))]
    if not pages:
        raise LookupError(f"No page of the manual has the line <!-- {name} -->.")
    enclosed = f"<!-- {name} -->\n{table}\n\n<!-- end -->"
    for page in pages:
        page.write_text(places(name).sub(lambda _: enclosed, page.read_text("utf-8")), "utf-8")
