"""Faults of a lens, and the dark. They are plausible, and calibrated to no device.

Each takes a generator that starts alike for every frame of one lens, so that its marks stay in
place. What it draws does not depend on the severity, which only makes marks appear and grow.
Lengths are in units of the image's short side.
"""

import numpy as np
from numpy.random import Generator

from stream_tta.corruptions.filters import Field, gaussian, in_channels_of, sample, side_of


def darkness(x: Field, pattern: Generator, severity: float) -> Field:
    dimmed: Field = x * 2 ** (-0.6 * severity)
    return dimmed


def dust(x: Field, pattern: Generator, severity: float) -> Field:
    """Soft specks over a thin film, which pass less light and scatter some of the scene's."""
    count = 90
    rows, columns = _axes(x)
    centres, grown = _places(x, pattern, count), _growth(pattern, count, severity)
    radii = 0.012 * np.exp(pattern.uniform(0, 1.3, count)) * (0.7 + 0.06 * severity)
    depths = grown * pattern.uniform(0.5, 1.6, count)
    down = np.exp(-0.5 * ((rows - centres.imag[:, None]) / radii[:, None]) ** 2)
    across = np.exp(-0.5 * ((columns - centres.real[:, None]) / radii[:, None]) ** 2)
    depth = np.einsum("sr,sc->rc", depths[:, None] * down, across) + 0.08 * severity
    scattered = in_channels_of(x, (1, 0.9, 0.74)) * (25 + 0.45 * _light(x))
    return _mix(x, scattered, 1 - np.exp(-depth))


def smudges(x: Field, pattern: Generator, severity: float) -> Field:
    """Smears of grease, behind which the scene is blurred and milky."""
    count, grid = 7, _grid(x)
    turns = np.exp(1j * pattern.uniform(0, np.pi, count))
    lengths = pattern.uniform(0.14, 0.28, count) * (0.7 + 0.08 * severity)
    marks = _places(x, pattern, count), turns, lengths, _growth(pattern, count, severity)
    depth = np.zeros(grid.shape)
    for centre, turn, length, grown in zip(*marks, strict=True):
        along = (grid - centre) * turn / length
        depth += 2 * grown * np.exp(-0.5 * (along.real**2 + (2.2 * along.imag) ** 2))
    milky = 0.7 * gaussian(x, 0.04 * side_of(x)) + 0.3 * (_light(x) + 40)
    return _mix(x, milky, 1 - np.exp(-depth))


def scratches(x: Field, pattern: Generator, severity: float) -> Field:
    """Thin lines that catch the light, mostly in the one direction in which a lens is rubbed."""
    count, grid = 14, _grid(x)
    turns = np.exp(1j * (pattern.uniform(0, np.pi) + pattern.normal(0, 0.45, count)))
    lengths = pattern.uniform(0.1, 0.45, count) * (0.5 + 0.1 * severity)
    bends, width = pattern.normal(0, 0.25, count), max(0.004, 0.4 / side_of(x))
    marks = _places(x, pattern, count), turns, lengths, bends, _growth(pattern, count, severity)
    glint = np.zeros(grid.shape)
    for centre, turn, length, bend, grown in zip(*marks, strict=True):
        along = (grid - centre) * turn
        line = np.exp(-0.5 * ((along.imag - bend * along.real**2) / width) ** 2)
        glint = np.maximum(glint, grown * line * (1 - (along.real / length) ** 2))
    return _mix(x, 110 + 0.8 * _light(x), 0.7 * glint)


def droplets(x: Field, pattern: Generator, severity: float) -> Field:
    """Each drop is a small lens: it shows its surroundings upside down, inside a dark rim."""
    count, grid, side = 18, _grid(x), side_of(x)
    radii = pattern.uniform(0.05, 0.12, count) * (0.7 + 0.08 * severity)
    marks = _places(x, pattern, count), radii, _growth(pattern, count, severity)
    seen, cover, shade = grid, np.zeros(grid.shape), np.ones(grid.shape)
    for centre, radius, grown in zip(*marks, strict=True):
        out = np.abs(grid - centre) / radius
        own = grown * (4 * (1 - out)).clip(0, 1)
        top = own > cover
        seen = np.where(top, centre - 1.8 * (grid - centre), seen)
        gleam = np.exp(-((np.abs(grid - centre + 0.3 * radius * (1 + 1j)) / radius / 0.3) ** 2))
        shade, cover = np.where(top, 1.1 - 0.5 * out**2 + gleam, shade), np.maximum(own, cover)
    places = (np.broadcast_to(side * axis - 0.5, x.shape[:3]) for axis in (seen.imag, seen.real))
    inverted = sample(gaussian(x, 0.012 * side), next(places), next(places), "reflect")
    return _mix(x, (0.8 * inverted + 0.2 * _light(x) + 15) * shade[..., None], cover)


def focus_drift(x: Field, pattern: Generator, severity: float) -> Field:
    """The lens has also tilted, so one side is softer than the other."""
    tilt = np.exp(1j * pattern.uniform(0, 2 * np.pi))
    least = 0.25 * min(1, severity)  # less, in pixels, does not show
    sigma = least + side_of(x) * 0.005 * severity * pattern.uniform(0.85, 1.15)
    softer = (0.5 + 0.7 * (_centred(x) * tilt).real).clip(0, 1)
    return _mix(gaussian(x, 0.6 * sigma), gaussian(x, 1.4 * sigma), softer)


def vignetting(x: Field, pattern: Generator, severity: float) -> Field:
    out = np.abs(_centred(x) - complex(*pattern.normal(0, 0.06, 2)))
    shaded: Field = x / ((1 + 0.8 * severity * out**2) ** 2)[..., None]
    return shaded


def _axes(x: Field) -> tuple[Field, Field]:
    rows, columns = ((np.arange(length) + 0.5) / side_of(x) for length in x.shape[1:3])
    return rows, columns


def _grid(x: Field) -> Field:
    """Each pixel's place, as column + row·i."""
    rows, columns = _axes(x)
    grid: Field = columns + 1j * rows[:, None]
    return grid


def _centred(x: Field) -> Field:
    grid = _grid(x)
    centred: Field = (grid - grid.mean()) * side_of(x) / max(x.shape[1:3])
    return centred


def _places(x: Field, pattern: Generator, count: int) -> Field:
    rows, columns = (pattern.uniform(0, length / side_of(x), count) for length in x.shape[1:3])
    places: Field = columns + 1j * rows
    return places


def _growth(pattern: Generator, count: int, severity: float) -> Field:
    """From 0 to 1. The marks appear one after another, each over one step of severity."""
    births = 4 * (np.arange(count) + pattern.random(count)) / count
    growth: Field = (severity - births).clip(0, 1)
    return growth


def _light(x: Field) -> Field:
    light: Field = x.mean(axis=(1, 2, 3), keepdims=True, dtype=np.float64)
    return light


def _mix(x: Field, other: Field, share: Field) -> Field:
    return x + share[..., None] * (other - x)
