"""Runs the networks for a step. It owns them, the device and the engines; sensors own only data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.drift import Baseline, FrozenAnswer
from stream_tta.images import Pixels
from stream_tta.models.classifier import scaled, upload
from stream_tta.models.devices import is_machine_fault
from stream_tta.models.engines import Engines
from stream_tta.models.norms import Probe
from stream_tta.models.twin import SOURCE, Twin, Weights


class AdaptedRow(NamedTuple):
    """A frame for a sensor's adapted model."""

    pixels: Pixels
    statistics: Array
    """Its row in the step's table: (2, channels)."""
    weights: Weights


class Row(NamedTuple):
    """What a sensor asks of a step."""

    frozen: Sequence[Pixels] = ()
    """For the frozen model: one frame, or in batch mode a batch or none."""
    adapted: AdaptedRow | None = None


class Output(NamedTuple):
    frozen: FrozenAnswer | None = None
    views: Array | None = None
    """The adapted model's logits, a row for each view."""
    error: Exception | None = None
    """What a network has raised on this row."""


class FrozenPass(Probe):
    """The frozen model's logits, and its first layers' moments: for each row, or all in one."""

    def forward(self, pixels: Tensor) -> Tensor:  # type: ignore[override]
        logits, moments = super().forward(scaled(pixels))
        joined = [torch.cat(list(moments.values()), -1)] if moments else []
        rows = len(pixels) if self._by_row else 1
        return torch.cat([part.reshape(rows, -1) for part in (logits, *joined)], 1)


class Runner:
    """Every pass on the shared weights has `size` rows, since another number rounds otherwise."""

    def __init__(
        self,
        baseline: Baseline,
        engines: Engines,
        size: int = 1,
        views: int = 0,
        *,
        learns: bool = False,
    ) -> None:
        """`views` are of each adapted frame. A sensor that `learns` brings weights."""
        model, self.size, self._classes = engines.model, size, baseline.classes
        self._device = model.device
        frozen = FrozenPass(model, baseline.layers, by_row=size > 1)
        self.engine, self._frozen = engines.make(frozen, size)
        engines = engines._replace(name=self.engine)
        if views:
            self._shared = self._own = _AdaptedPass(engines, views, size)
        if learns and size > 1:
            self._own = _AdaptedPass(engines, views, 1)

    def run(self, rows: Sequence[Row]) -> list[Output]:
        """It waits for the device once for each `size` rows."""
        parts = (rows[start : start + self.size] for start in range(0, len(rows), self.size))
        return [output for part in parts for output in self._attempt(part)]

    def _attempt(self, rows: Sequence[Row]) -> list[Output]:
        try:
            return self._run(rows)
        except Exception as error:  # a user's model can raise anything
            if is_machine_fault(error):
                raise
            if len(rows) == 1:
                return [Output(error=error)]
            return [self._attempt([row])[0] for row in rows]

    def ask_frozen(self, frames: Sequence[Pixels]) -> FrozenAnswer:
        """For a batch that is no sensor's, with a size of 1."""
        (output,) = self._run([Row(frames)])
        assert output.frozen is not None
        return output.frozen

    def _run(self, rows: Sequence[Row]) -> list[Output]:
        if not (frames := [pixels for row in rows for pixels in row.frozen]):
            return [Output()] * len(rows)
        # 1. Rows that share weights go together.
        groups: dict[Weights, dict[int, AdaptedRow]] = {}
        for number, row in enumerate(rows):
            if row.adapted:
                groups.setdefault(row.adapted.weights, {})[number] = row.adapted
        # 2. Start the passes.
        started = [self._frozen(_padded(upload(frames, self._device), self.size), SOURCE)]
        for weights, group in groups.items():
            network = self._shared if weights is SOURCE else self._own
            started.append(network.start(list(group.values()), weights))
        # 3. Fetch all that they give at once.
        frozen, *adapted = _fetched(started)
        views = {
            number: logits.reshape(-1, self._classes)
            for group, own in zip(groups.values(), adapted, strict=True)
            for number, logits in zip(group, own, strict=False)
        }
        return [
            Output(self._answer(frozen[number], len(row.frozen)), views.get(number))
            for number, row in enumerate(rows)
        ]

    def _answer(self, row: Array, frames: int) -> FrozenAnswer:
        logits, moments = row[: frames * self._classes], row[frames * self._classes :]
        probabilities = torch.from_numpy(logits.reshape(frames, -1)).softmax(1).numpy()
        return FrozenAnswer(probabilities, moments.reshape(2, -1) if len(moments) else None)


class _AdaptedPass:
    def __init__(self, engines: Engines, views: int, size: int) -> None:
        self._twin = Twin(engines.model, mirrors=views > 1, rows=size)
        _, self._engine = engines.make(self._twin, size)

    def start(self, rows: Sequence[AdaptedRow], weights: Weights) -> Tensor:
        table = self._twin.table
        table[: len(rows)] = upload([row.statistics for row in rows], table.device)
        pixels = upload([row.pixels for row in rows], table.device)
        return self._engine(_padded(pixels, len(table)), weights)


def _padded(rows: Tensor, size: int) -> Tensor:
    if size == 1:
        return rows
    return torch.cat([rows, rows.new_zeros(size - len(rows), *rows.shape[1:])])


def _fetched(outputs: list[Tensor]) -> list[Array]:
    if not outputs[0].is_cpu:
        joined = torch.cat([one.flatten() for one in outputs]).cpu().numpy()
        parts = np.split(joined, np.cumsum([one.numel() for one in outputs]))
        return [part.reshape(one.shape) for part, one in zip(parts, outputs, strict=False)]
    return [one.numpy() for one in outputs]
