"""FTRL-Proximal (McMahan et al., 2013, algorithm 1), with α = learning_rate and β = ftrl_beta.

    z += g − w·(√(n + g²) − √n)/α     n += g²     w = −shrink(z, l1)/(l2 + (β + √n)/α)

The penalties weigh against the loss summed over all rows. A slot holds w, z, n and √n.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32
from streamlearn.learning.losses import Loss
from streamlearn.learning.optimizers.contract import (
    LARGEST_GRADIENT,
    Recipe,
    Row,
    State,
    clip,
    descend,
    linear_parts,
    linear_score,
    shrink,
)


class Ftrl(NamedTuple):
    learning_rate: float = 0.1
    ftrl_beta: float = 1.0
    l1: float = 0.0
    l2: float = 0.0

    def width(self) -> int:
        return 4

    def coefficient(self, state: State, slot: int) -> float:
        return state.table[4 * slot]

    def step(self, state: State, slot: int, gradient: float, penalised: bool) -> None:
        table, at, gradient = state.table, 4 * slot, clip(gradient, LARGEST_GRADIENT)
        per_rate = float32(1 / self.learning_rate)
        l1, l2 = float32(self.l1 * penalised), float32(self.l2 * penalised)
        n = table[at + 2] + gradient * gradient
        root = math.sqrt(n)
        z = table[at + 1] + gradient - table[at] * (root - table[at + 3]) * per_rate
        table[at] = -shrink(z, l1) / (l2 + (float32(self.ftrl_beta) + root) * per_rate)
        table[at + 1], table[at + 2], table[at + 3] = z, n, root

    def score(self, state: State, row: Row) -> float:
        return linear_score(self, state, row)

    def explain(self, state: State, row: Row, parts: Array) -> tuple[float, float]:
        return linear_parts(self, state, row, parts)

    def learn(self, loss: Loss, state: State, row: Row, label: float, weight: float) -> float:
        return descend(self, loss, state, row, label, weight)


RECIPE = Recipe(Ftrl, np.float32)
