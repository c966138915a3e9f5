from pathlib import Path

from pydantic import Field

from stream_tta.errors import UsageError
from stream_tta.files import staged_file
from stream_tta.settings import RedisSettings


class ReportSettings(RedisSettings):
    out: Path = Field(default=Path("report.html"), title="FILE.html")
    """The file to write."""


def main(settings: ReportSettings) -> None:
    from stream_tta.redis_client import connect_redis
    from stream_tta.reporting.page.html import write_report
    from stream_tta.reporting.pipeline import read_view

    with connect_redis(settings.redis) as client:
        view = read_view(client, settings.name, None)
    if not view.results["answered"]:
        raise UsageError(
            f"Redis holds no results of {settings.name}. Check --name, and that "
            "'stream-tta evaluate' has run. A run's own report.html is in its --out folder."
        )
    with staged_file(settings.out, ".html") as draft:
        write_report(view, draft)
    print(f"Wrote {settings.out.expanduser()}.")
