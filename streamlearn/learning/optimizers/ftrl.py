"""FTRL-Proximal (McMahan et al., 2013, algorithm 1), with α = learning_rate and β = ftrl_beta.

    z += g − w·(√(n + g²) − √n)/α     n += g²     w = −shrink(z, l1)/(l2 + (β + √n)/α)

The penalties weigh against the loss summed over all rows. A slot holds w − initial_weight, z, n
and √n.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32, int64
from streamlearn.hashing.spaces import INTERCEPT
from streamlearn.learning.losses import LOSSES, Loss, slope
from streamlearn.learning.optimizers.bounds import (
    UNBOUNDED,
    Bounds,
    bounded,
    bounded_parts,
    reported,
)
from streamlearn.learning.optimizers.contract import (
    LARGEST_GRADIENT,
    Recipe,
    Row,
    State,
    clip,
    fetch_ahead,
    linear_score,
    shrink,
    step,
)

_LEAST_DAMPING = 1e-30  # so that a slot without a gradient has the weight 0, and not 0/0


class Ftrl(NamedTuple):
    learning_rate: float = 0.1
    ftrl_beta: float = 1.0
    l1: float = 0.0
    l2: float = 0.0
    intercept: bool = True
    initial_weight: float = 0.0
    bounds: Bounds = UNBOUNDED
    as_vw: bool = False  # for `streamlearn vw`: scores are returned unbounded

    def width(self) -> int:
        return 4

    def coefficient(self, state: State, slot: int) -> float:
        is_unused = not self.intercept and slot == INTERCEPT
        return float32(0) if is_unused else state.table[4 * slot] + float32(self.initial_weight)

    def step(self, state: State, slot: int, gradient: float, penalised: bool) -> None:
        table, at, gradient = state.table, 4 * slot, clip(gradient, LARGEST_GRADIENT)
        per_rate = float32(1 / self.learning_rate)
        l1, l2 = float32(self.l1 * penalised), float32(self.l2 * penalised)
        start, n = float32(self.initial_weight), table[at + 2] + gradient * gradient
        root, beta = math.sqrt(n), float32(max(self.ftrl_beta, _LEAST_DAMPING))
        z = table[at + 1] + gradient - (table[at] + start) * (root - table[at + 3]) * per_rate
        table[at] = -shrink(z, l1) / (l2 + (beta + root) * per_rate) - start
        table[at + 1], table[at + 2], table[at + 3] = z, n, root

    def score(self, state: State, row: Row) -> float:
        return reported(self, state, linear_score(self, state, row))

    def explain(self, state: State, row: Row, parts: Array) -> tuple[float, float]:
        return bounded_parts(self, state, row, parts, linear_score(self, state, row))

    def learn(self, loss: Loss, state: State, row: Row, label: float, weight: float) -> float:
        raw = linear_score(self, state, row)
        score = bounded(self.bounds, state.labels, raw)
        downhill = float32(weight * slope(loss, score, label))
        if downhill or self.initial_weight:  # any step replaces an initial weight
            if self.intercept:
                step(self, state, INTERCEPT, downhill, False)
            for i in range(row.start, row.end):
                fetch_ahead(self, state, row, i, 1)
                if row.values[i]:
                    step(self, state, int64(row.slots[i]), downhill * row.values[i], True)
        return raw if self.as_vw else score


RECIPE = Recipe(Ftrl, np.float32, losses=tuple(LOSSES))
