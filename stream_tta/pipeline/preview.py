"""Draw a scenario before running it."""

from pathlib import Path

import numpy as np

from stream_tta.dashboard.contact_sheet import Strip, draw_sheet
from stream_tta.evaluator.reliability import events_of
from stream_tta.files import staged_file
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import PreviewSettings

SENSORS = 6
STILLS = 15
CURVE_POINTS = 1500
GOLDEN = 0.618


def preview(settings: PreviewSettings) -> Path:
    """Write a PNG of the first few sensors, each looking at one image throughout."""
    with staged_file(settings.out, ".png") as draft:
        _draw(settings, draft)
    return settings.out.expanduser()


def _draw(settings: PreviewSettings, target: Path) -> None:
    stream = Stream(settings)
    script, simulation = stream.script, stream.describe().get("simulation")
    # A simulation's stills are unevenly apart, or all could fall at one time of day.
    stretches = np.arange(STILLS)
    within = stretches * GOLDEN % 1 if simulation else 0.5
    stills, curves = (
        np.rint(stream.first + shares * (script.positions - 1 - stream.first)).astype(np.int64)
        for shares in ((stretches + within) / STILLS, np.linspace(0, 1, CURVE_POINTS))
    )
    strips = [
        Strip(
            name,
            script.stills(number, stills),
            script.severities(number, curves),
            events_of(name, simulation) if simulation else [],
        )
        for number, name in enumerate(script.sensors[:SENSORS])
    ]
    some = f", {SENSORS} of {len(script.sensors)} sensors" if len(script.sensors) > SENSORS else ""
    title = f"{Path(settings.scenario).name} on {Path(settings.data).name}{some}"
    draw_sheet(title, strips, script.times(stills), script.times(curves), target)
