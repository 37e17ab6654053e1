"""Stochastic gradient descent with a decaying step.

    α = learning_rate / (1 + t/decay_rows)^decay_power        t: rows learned before this one
    w ← shrink((1 − α·l2)·w − α·gradient, α·l1)               every weight, at every row

The penalties reach absent features lazily. With P the product of all (1 − α·l2) and U the shrinking
so far (U ← (1 − α·l2)·U + α·l1), a slot stores q such that w = shrink(P·q, U).
"""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, helper
from streamlearn.hashing.spaces import INTERCEPT
from streamlearn.learning.losses import Loss, slope
from streamlearn.learning.optimizers.contract import (
    Recipe,
    Row,
    State,
    linear_parts,
    linear_score,
    shrink,
    step_each,
)

_PRODUCT, _SHRUNK = 0, 1


@helper
def _fold_product(state: State) -> None:
    """Before P underflows, multiply it into the table."""
    for slot in range(INTERCEPT + 1, len(state.table)):
        if state.table[slot]:
            state.table[slot] *= state.shared[_PRODUCT]
    state.shared[_PRODUCT] = 1


class Sgd(NamedTuple):
    learning_rate: float = 0.02
    decay_power: float = 0.5
    decay_rows: float = 10_000.0
    l1: float = 0.0
    l2: float = 0.0

    def width(self) -> int:
        return 1

    def coefficient(self, state: State, slot: int) -> float:
        if slot == INTERCEPT or self.l1 + self.l2 == 0:
            return state.table[slot]
        return shrink(state.table[slot] * state.shared[_PRODUCT], state.shared[_SHRUNK])

    def step(self, state: State, slot: int, gradient: float, penalised: bool) -> None:
        if not penalised or self.l1 + self.l2 == 0:
            state.table[slot] -= gradient
        else:
            product, shrunk = state.shared[_PRODUCT], state.shared[_SHRUNK]
            weight = shrink(state.table[slot] * product, shrunk) - gradient
            state.table[slot] = (weight + math.copysign(shrunk, weight)) / product

    def score(self, state: State, row: Row) -> float:
        return linear_score(self, state, row)

    def explain(self, state: State, row: Row, parts: Array) -> tuple[float, float]:
        return linear_parts(self, state, row, parts)

    def learn(self, loss: Loss, state: State, row: Row, label: float, weight: float) -> float:
        score = linear_score(self, state, row)
        rate = self.learning_rate / (1 + state.rows[0] / self.decay_rows) ** self.decay_power
        state.shared[_PRODUCT] *= 1 - rate * self.l2
        state.shared[_SHRUNK] *= 1 - rate * self.l2
        step_each(self, state, row, rate * weight * slope(loss, score, label))
        state.shared[_SHRUNK] += rate * self.l1
        if state.shared[_PRODUCT] < 1e-250:
            _fold_product(state)
        return score


RECIPE = Recipe(Sgd, np.float64, shared=(1.0, 0.0))
