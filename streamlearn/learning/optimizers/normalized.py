"""Normalised adaptive gradient (Ross, Mineiro and Langford, 2013): no feature's scale matters.

With S a feature's largest |x|, u = x/S, g the loss's slope and h the row's weight:

    G += h·(g·u)²     r = 1/√G     κ = Σ r·u²     w −= sign(g)·δ·r·u/S
    δ = min(learning_rate·c·h·|g|/√(mean of Σ u² over rows), reach/κ)

so that no step carries the score past the loss's minimum. For a loss whose slope has the label's
units, c is the recent mean of |g|, so the label's scale does not matter either; otherwise c = 1.

One wild value must not silence a feature: S grows at most tenfold a row, and a feature starts
afresh until two values in a row are alike in size. A slot holds w, G, S (negative until then)
and r. The penalties act as in AdaGrad, on S·w.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32, float64, inline, int64
from streamlearn.hashing.spaces import INTERCEPT
from streamlearn.learning.losses import Loss, reach, slope
from streamlearn.learning.optimizers.adagrad import TINY, penalise
from streamlearn.learning.optimizers.contract import Recipe, Row, State, clip, fetch_ahead

_WEIGHTS, _NORMS, _SLOPE = range(3)
_GROWTH, _ALIKE, _EXTRAPOLATION = float32(10), float32(100), float32(1000)
_MEMORY = 1000  # rows over which c is averaged


@inline
def _rescale(table: Array, at: int, x: float) -> float:
    """Bring S up to date. Returns the feature's part of the score, with x held within ±S."""
    size, scale = max(abs(x), TINY), table[at + 2]
    if scale <= 0:
        if size * _ALIKE < -scale or size > -scale * _ALIKE:
            table[at], table[at + 1], table[at + 2] = 0, 0, -size
            return float32(0)
        scale = table[at + 2] = -scale
    if size > scale:
        grown = min(size, scale * _GROWTH)
        table[at] *= scale / grown
        table[at + 1] *= (scale / grown) * (scale / grown)
        scale = table[at + 2] = grown
    return table[at] * clip(x, scale)


@inline
def _accumulate(table: Array, at: int, x: float, square: float) -> tuple[float, float]:
    """Update G and r. Returns u² and r·u²."""
    u = clip(x / abs(table[at + 2]), float32(1))
    table[at + 1] += square * u * u
    table[at + 3] = float32(1) / math.sqrt(table[at + 1] + TINY)
    return u * u, table[at + 3] * u * u


@inline
def _part(table: Array, row: Row, i: int) -> float:
    at = 4 * int64(row.slots[i])
    return table[at] * clip(row.values[i], abs(table[at + 2]) * _EXTRAPOLATION)


@inline
def _score(optimizer: "Normalized", state: State, row: Row) -> float:
    total = row.base + float64(state.table[4 * INTERCEPT])
    for i in range(row.start, row.end):
        fetch_ahead(optimizer, state, row, i, 0)
        total += _part(state.table, row, i)
    return total


class Normalized(NamedTuple):
    learning_rate: float = 0.2
    l1: float = 0.0
    l2: float = 0.0
    follows_label_scale: bool = False

    def width(self) -> int:
        return 4

    def coefficient(self, state: State, slot: int) -> float:
        return state.table[4 * slot]

    def score(self, state: State, row: Row) -> float:
        return _score(self, state, row)

    def explain(self, state: State, row: Row, parts: Array) -> tuple[float, float]:
        for i in range(row.start, row.end):
            parts[i] = _part(state.table, row, i)
        return float64(state.table[4 * INTERCEPT]), row.base

    def learn(self, loss: Loss, state: State, row: Row, label: float, weight: float) -> float:
        table, shared, one = state.table, state.shared, float32(1)
        predicted = _score(self, state, row)
        if slope(loss, predicted, label) == 0:
            return predicted
        score = row.base + float64(_rescale(table, 4 * INTERCEPT, one))
        for i in range(row.start, row.end):
            score += _rescale(table, 4 * int64(row.slots[i]), row.values[i])
        g = slope(loss, score, label)

        square = float32(weight * g * g)
        norm, kappa = _accumulate(table, 4 * INTERCEPT, one, square)
        for i in range(row.start, row.end):
            fetch_ahead(self, state, row, i, 1)
            more = _accumulate(table, 4 * int64(row.slots[i]), row.values[i], square)
            norm, kappa = norm + more[0], kappa + more[1]
        shared[_WEIGHTS] += weight
        shared[_NORMS] += weight * norm
        shared[_SLOPE] += (abs(g) - shared[_SLOPE]) / min(state.rows[0] + 1, _MEMORY)
        rate = self.learning_rate * math.sqrt(shared[_WEIGHTS] / shared[_NORMS])
        rate *= shared[_SLOPE] if self.follows_label_scale else 1.0
        delta = min(rate * weight * abs(g), reach(loss, score, label) / kappa)
        move = float32(math.copysign(delta, g))

        table[4 * INTERCEPT] -= move * table[4 * INTERCEPT + 3]
        for i in range(row.start, row.end):
            at = 4 * int64(row.slots[i])
            per_scale = one / abs(table[at + 2])
            table[at] -= move * table[at + 3] * clip(row.values[i] * per_scale, one) * per_scale
            if self.l1 + self.l2 > 0:
                step = float32(rate) * table[at + 3]
                table[at] = penalise(table[at] / per_scale, step, self.l1, self.l2) * per_scale
        return predicted


RECIPE = Recipe(Normalized, np.float32, shared=(0.0, 0.0, 0.0))
