"""The last stage of `bayes`: a small model, with a full covariance C, that combines its lanes.

    score = c + a·u        a += C·u·pull        C −= (C·u)(C·u)ᵀ·h/(1 + h·uᵀCu)

c is the score of a constant model, and u holds each lane's lead over c, then a 1.

C grows a little with every row, so the stack never stops listening. It also keeps the recent sums
G = Σ pull·u and I = Σ u²·(h + max(h, pull²))/2. While nothing changes, G²/I is about 1,
however rare clicks are. If it passes a
threshold, that input's weight is off by about G/I, and its variance grows to match.
"""

from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, inline
from streamlearn.compiled.functions import lane_sum
from streamlearn.compiled.lanes import Lanes, bits, lane, splat, where
from streamlearn.compiled.memory import load, store
from streamlearn.learning.optimizers.beliefs import LANES

_INPUTS = LANES + 1
# The state, in rows of eight numbers.
MEANS, _SLOPES, _INFORMATION, _COVARIANCE = 0, 8, 16, 24
SIZE = _COVARIANCE + 8 * _INPUTS

_MEMORY = 300  # rows
_DIAGONAL = np.eye(8).ravel()


class Lesson(NamedTuple):
    """`pull` and `h` are those of the whole row, its `weight` included."""

    inputs: Lanes
    pull: float
    h: float
    weight: float


def prior() -> Array:
    """The plain mean of the lanes, give or take."""
    state = np.zeros(SIZE)
    state[MEANS : MEANS + LANES] = 1 / LANES
    covariance = state[_COVARIANCE:].reshape(_INPUTS, 8)
    covariance[:LANES, :LANES] = 0.15 * np.eye(LANES) + 0.01
    covariance[LANES, LANES] = 0.02
    return state


@inline
def lead(shared: Array, inputs: Lanes) -> float:
    """a·u."""
    return lane_sum(load(shared, MEANS, 8) * inputs)


@inline
def spread_of(shared: Array, inputs: Lanes) -> Lanes:
    """C·u."""
    spread = load(shared, _COVARIANCE, 8) * lane(inputs, 0)
    for k in range(1, _INPUTS):
        spread += load(shared, _COVARIANCE + 8 * k, 8) * lane(inputs, k)
    return spread


@inline
def update(shared: Array, lesson: Lesson, spread: Lanes, drift: float, threshold: float) -> None:
    inputs, pull, h, weight = lesson
    store(shared, MEANS, load(shared, MEANS, 8) + spread * pull)
    slopes = load(shared, _SLOPES, 8) * (1 - 1 / _MEMORY) + inputs * pull
    information = load(shared, _INFORMATION, 8) * (1 - 2 / _MEMORY)
    information += inputs * inputs * ((h * weight + max(h * weight, pull * pull)) / 2) + 1e-30
    growth = splat(drift, np.float64, 8)
    is_off = slopes * slopes > information * threshold
    if bits(is_off):
        error = slopes * weight / information
        growth += where(is_off, where(error * error < 4, error * error / 4, 1), 0)
        slopes = where(is_off, 0, slopes)
    store(shared, _SLOPES, where(slopes * slopes > 1e-60, slopes, 0))  # denormals are slow
    store(shared, _INFORMATION, information)

    tighten = h / (1 + h * max(lane_sum(spread * inputs), 0.0))
    for k in range(_INPUTS):
        at = _COVARIANCE + 8 * k
        change = load(_DIAGONAL, 8 * k, 8) * growth - spread * lane(spread, k) * tighten
        store(shared, at, load(shared, at, 8) + change)
