"""What has happened, as tables and as marks on the charts."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from stream_tta.evaluator.estimates import Numbers
from stream_tta.evaluator.history import Interval
from stream_tta.evaluator.reliability import events_of
from stream_tta.evaluator.results import Results
from stream_tta.feeds.store import KEPT_MARKS, TimelineMark
from stream_tta.reporting.cells import moment
from stream_tta.reporting.page.summary import Content

_LISTED_EVENTS = 50
_AROUND = 200
"""Frames on each side of an event."""

Reckoned = tuple[Interval, Numbers]
"""With the mistakes of the adapted model in it, and of the frozen one."""


def alerts_table(results: Results) -> list[Content]:
    firing = {one["id"] for one in results["firing"]}

    def row(one: Mapping[str, Any]) -> list[str]:
        state = "firing" if one["id"] in firing else one["state"].replace("firing", "fired")
        when = moment(one["time"], results["manifest"])
        return [one["sensor"] or "-", one["kind"].replace("_", " "), state, when, one["message"]]

    rows, headers = list(map(row, reversed(results["alerts"]))), ["Sensor", "Kind", "State", "When"]
    table = {"title": "Alerts", "headers": [*headers, "Message"], "prose": True}
    return [table | {"rows": rows}] if rows else []


def events_table(
    marks: Iterable[TimelineMark], sensors: Mapping[str, Sequence[Reckoned]]
) -> list[Content]:
    def row(event: TimelineMark) -> list[str]:
        own, time = sensors.get(event.sensor or "", []), event.time or 0
        sides = [s for s in own[::-1] if s[0].end <= time], [s for s in own if s[0].start > time]
        when = f"{datetime.fromtimestamp(event.created, UTC):%Y-%m-%d %H:%M:%S}"
        return [when, event.name, *map(_error_of_first, sides), event.message]

    events = sorted((m for m in marks if m.kind == "event"), key=lambda mark: -mark.created)
    headers = ["UTC", "Event", "Error before", "Error after", "What happened"]
    table = {"title": "Latest events", "headers": headers, "prose": True}
    return [table | {"rows": list(map(row, events[:_LISTED_EVENTS]))}] if events else []


def _error_of_first(own: Sequence[Reckoned]) -> str:
    near = own[: 1 + sum(n < _AROUND for n in accumulate(one.answered for one, _ in own))]
    answered, frames, judged = (
        sum(getattr(one, name) for one, _ in near) for name in ("answered", "frames", "judged")
    )
    error = sum(mistakes[0] for _, mistakes in near) / max(1, answered)
    return f"{error:.1%}" if 2 * frames > answered else f"about {error:.0%}" if judged else "-"


def scenario_marks(manifest: Mapping[str, Any], sensors: Collection[str]) -> list[TimelineMark]:
    """A simulation's wipes and the like."""
    reached: dict[tuple[int, str], list[str]] = {}
    for sensor in sensors if "simulation" in manifest else ():
        for event in events_of(sensor, manifest["simulation"])[-KEPT_MARKS:]:
            reached.setdefault(event, []).append(sensor)
    return [
        TimelineMark(
            kind="event",
            name="scenario",
            message=f"{event}: {', '.join(own) if len(own) < 5 else f'{len(own)} sensors'}",
            time=at,
            created=0,
        )
        for (at, event), own in sorted(reached.items())[-KEPT_MARKS:]
    ]
