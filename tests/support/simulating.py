"""Scenario files for tests."""

from harness import ROOT
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import StreamSettings

SHIPPED = sorted((ROOT / "producers/scenarios").glob("*.toml"))
HEAD = 'duration = "10d"\nframe_rate = "1/h"\n'
HOUR, DAY = 3_600_000, 86_400_000


def write(folder, text, head=HEAD):
    (folder / "s.toml").write_text(head + text)
    return str(folder / "s.toml")


def effect(name, severity, more=""):
    return f'[[effects]]\neffect = "{name}"\nseverity = {severity}\n{more}\n'


def stream_of(scenario, **given):
    return Stream(
        StreamSettings(**{"data": "sample", "per_segment": 200} | given, scenario=str(scenario))
    )


def plain(shots):
    return [s._replace(pixels=None if s.pixels is None else s.pixels.tobytes()) for s in shots]


def shots_of(stream, start=0):
    return plain(shot for some in stream.play(start) for shot in some)
