"""Screening all pairs of fields for what a model's errors still depend on.

For each pair of values, g = Σ (label − prediction) and h = Σ curvature over the rows before give
the correction δ = g/(h + λ). A pair's gain is the loss that those corrections would have saved, to
second order: Σ δ·(label − prediction) − δ²·curvature/2.
"""

import itertools

import numpy as np

from streamlearn.compiled import Array, kernel
from streamlearn.learning.model import Model
from streamlearn.rows import Batch, Features

MOST_FIELDS = 128
_MOST_ROWS = 1 << 18  # a longer log is thinned evenly, to between half of this and all of it
_TABLE_BITS = 17
_DAMPING = 8.0  # λ


@kernel
def _last_hashes(features: Features, rows: Array, columns: Array, out: Array) -> None:
    """A field's last feature stands for it: for a number, that is its octave."""
    for k in range(len(rows)):
        for i in range(features.offsets[rows[k]], features.offsets[rows[k] + 1]):
            if columns[features.fields[i]] >= 0:
                out[columns[features.fields[i]], k] = features.hashes[i]


@kernel
def _gain(first: Array, second: Array, errors: Array, places: Array, table: Array) -> float:
    for r in range(len(places)):
        mixed = (first[r] * 0x9E3779B1 + second[r]) * 0x2545F4914F6CDD1D
        places[r] = (np.int64(mixed) >> 40) & (len(table) - 1)
    gain = 0.0
    for r in range(len(places)):
        if first[r] and second[r]:
            place, error, curvature = places[r], errors[0, r], errors[1, r]
            step = table[place, 0] / (table[place, 1] + _DAMPING)
            gain += step * (error - step * curvature / 2)
            table[place, 0] += error
            table[place, 1] += curvature
    return gain


def _errors(model: Model, scores: Array, labels: Array) -> tuple[Array, Array]:
    """The error and the curvature of each row."""
    predictions = model.predictions(scores)
    if model.settings.loss == "logistic":
        return labels - predictions, predictions * (1 - predictions)
    if model.settings.loss == "hinge":
        labels, predictions = 2 * labels - 1, predictions.clip(-1, 1)
    return labels - predictions, np.ones(len(scores))


class PairScreen:
    def __init__(self) -> None:
        self._columns: dict[str, int] = {}
        self._hashes = np.zeros((MOST_FIELDS, _MOST_ROWS), np.uint32)
        self._errors = np.zeros((2, _MOST_ROWS), np.float32)
        self._held, self._seen, self._stride = 0, 0, 1

    def _thin(self) -> None:
        self._held, self._stride = (self._held + 1) // 2, 2 * self._stride
        for row in (*self._hashes[: len(self._columns)], *self._errors):
            row[: self._held] = row[: 2 * self._held : 2]
            row[self._held :] = 0

    def _sampled(self, rows: Array) -> Array:
        return rows[-self._seen % self._stride :: self._stride]

    def add(self, batch: Batch, model: Model, scores: Array) -> None:
        labels, weights, _, faults = (its[: batch.size] for its in batch.targets)
        usable = np.flatnonzero((faults == 0) & (weights > 0) & ~np.isnan(labels + scores))
        while self._held + len(rows := self._sampled(usable)) > _MOST_ROWS:
            self._thin()
        self._seen += len(usable)
        columns = np.full(len(batch.fields.names), -1)
        for name in itertools.islice(model.space.ranges, MOST_FIELDS):
            column = self._columns.setdefault(name, len(self._columns))
            if 0 <= (number := batch.fields.find(name)) < len(columns):
                columns[number] = column
        place, self._held = slice(self._held, self._held + len(rows)), self._held + len(rows)
        _last_hashes(batch.features, rows, columns, self._hashes[:, place.start :])
        self._errors[:, place] = _errors(model, scores[rows], labels[rows]) * weights[rows]

    def ranked(self) -> list[tuple[str, str]]:
        places, table = np.empty(self._held, np.int32), np.empty((1 << _TABLE_BITS, 2), np.float32)

        def gain(pair: tuple[str, str]) -> float:
            table[:] = 0
            first, second = (self._hashes[self._columns[name]] for name in pair)
            return _gain(first, second, self._errors, places, table)

        return sorted(itertools.combinations(self._columns, 2), key=gain, reverse=True)
