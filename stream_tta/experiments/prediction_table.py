"""A run's predictions.csv."""

import csv
import json
import os
from collections.abc import Iterator, Sequence
from typing import IO

from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import plain_number
from stream_tta.evaluator.waiting import Truth
from stream_tta.prediction import Prediction, adapted_label
from stream_tta.reporting.cells import for_spreadsheet
from stream_tta.transport.log import Topic
from stream_tta.transport.memory import MemoryTopics
from stream_tta.transport.records import unpack

COLUMNS = ("id", "sensor", "domain", "severity", "truth", "label", "confidence", "frozen_label")
FOOTAGE_COLUMNS = ("time", "state", "drift", "frozen_weight", "condition")
CHECKUP_COLUMNS = ("risk", "frozen_risk", "diagnosis")
NAMING_COLUMNS = ("class_name", "bundle")
LEVEL_COLUMNS = ("level", "frozen_class_name", "changed")


class PredictionTable:
    def __init__(
        self, file: IO[str], classes: Sequence[str], *, shadow: bool, footage: bool, top: bool
    ) -> None:
        self._file, self._rows, self._classes = file, csv.writer(file), classes
        self._columns = (*COLUMNS, *["shadow_label"] * shadow, *FOOTAGE_COLUMNS * footage)
        self._columns += (*CHECKUP_COLUMNS, *NAMING_COLUMNS, *["top"] * top, *LEVEL_COLUMNS)
        if file.tell():  # a camera's run keeps the columns of the release that began it
            file.seek(0)
            self._columns = tuple(next(csv.reader([file.readline()])))
            file.seek(0, os.SEEK_END)

    def write_header(self) -> None:
        self._rows.writerow(self._columns)

    def score(self, topics: MemoryTopics, join: Join) -> None:
        """Empty the topics into the join, and write a row for each prediction."""
        self._rows.writerows(self._row(*pair) for pair in _scored(topics, join))
        self._file.flush()

    def _row(self, prediction: Prediction, truth: Truth | None) -> list[object]:
        cells = vars(prediction).copy()
        cells["top"] = prediction.top and json.dumps(prediction.top, ensure_ascii=False)
        if (frozen := prediction.frozen_label) is not None:
            cells["frozen_class_name"] = self._classes[frozen]
            cells["changed"] = int(adapted_label(prediction) != frozen)
        if truth:
            severity = plain_number(truth.severity)
            cells |= {"domain": truth.domain, "severity": severity, "truth": truth.truth}
        values = map(cells.get, self._columns)
        return [for_spreadsheet(cell) if isinstance(cell, str) else cell for cell in values]


def _scored(topics: MemoryTopics, join: Join) -> Iterator[tuple[Prediction, Truth | None]]:
    """A label is sent with its frame, so a prediction that finds none will never have one."""
    for done in (Topic.FRAMES, Topic.EVENTS):  # the worker has answered these, and logged those
        topics.take(done)
    for record in topics.take(Topic.LABELS):
        join.feed(Topic.LABELS, record)
    for record in topics.take(Topic.PREDICTIONS):
        match = join.feed(Topic.PREDICTIONS, record)
        yield unpack(record.value, Prediction), match.truth if match else None
