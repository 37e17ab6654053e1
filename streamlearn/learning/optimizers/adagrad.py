"""AdaGrad (Duchi, Hazan and Singer, 2011), with a proximal step for the penalties.

    G += g²     r = learning_rate/√G     w ← shrink(w − r·g, r·l1)/(1 + r·l2)

A weight is penalised in the rows that update it. A slot holds w and G.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32, inline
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

TINY = float32(1e-20)  # keeps 1/√G finite where g² underflows


@inline
def penalise(weight: float, rate: float, l1: float, l2: float) -> float:
    return float32(shrink(weight, rate * float32(l1)) / (float32(1) + rate * float32(l2)))


class AdaGrad(NamedTuple):
    learning_rate: float = 0.05
    l1: float = 0.0
    l2: float = 0.0

    def width(self) -> int:
        return 2

    def coefficient(self, state: State, slot: int) -> float:
        return state.table[2 * slot]

    def step(self, state: State, slot: int, gradient: float, penalised: bool) -> None:
        gradient = clip(gradient, LARGEST_GRADIENT)
        squares = state.table[2 * slot + 1] + gradient * gradient
        rate = float32(self.learning_rate) / math.sqrt(squares + TINY)
        weight = state.table[2 * slot] - rate * gradient
        if penalised and self.l1 + self.l2 > 0:
            weight = penalise(weight, rate, self.l1, self.l2)
        state.table[2 * slot], state.table[2 * slot + 1] = weight, squares

    def score(self, state: State, row: Row) -> float:
        return linear_score(self, state, row)

    def explain(self, state: State, row: Row, parts: Array) -> tuple[float, float]:
        return linear_parts(self, state, row, parts)

    def learn(self, loss: Loss, state: State, row: Row, label: float, weight: float) -> float:
        return descend(self, loss, state, row, label, weight)


RECIPE = Recipe(AdaGrad, np.float32)
