"""Bayesian logistic regression under four priors at once, stacked. It has nothing to tune.

A slot holds four means m and four variances v, one of each for every prior. In each lane:

    μ = Σ m·x     s = Σ v·x²     z = μ/√(1 + πs/8)     p = σ(z)     h = p(1 − p)     d = 1 + s·h
    m += v·x·(y − p)/d           v −= (v·x)²·h/d

The score is a fifth such model, with a full covariance, whose inputs are the four z and a constant.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32, inline, int64
from streamlearn.compiled.functions import clamp, exp
from streamlearn.compiled.lanes import Lanes, convert, halves, join, lane, splat, sqrt, where
from streamlearn.compiled.memory import load, store
from streamlearn.hashing.spaces import INTERCEPT
from streamlearn.learning.losses import Loss
from streamlearn.learning.optimizers.contract import Recipe, Row, State, fetch_ahead

# State.shared holds rows of eight numbers, five in use: the stack's means, then its covariance.
_MEANS, _COVARIANCE, _INPUTS = 0, 8, 5
_STACK_PRIOR = np.zeros((1 + _INPUTS, 8))
_STACK_PRIOR[0, :4] = 0.25
_STACK_PRIOR[1:, :_INPUTS] = 0.1 * np.eye(_INPUTS)
_CONSTANT = np.array([1, 0, 0, 0], np.float32)
_LANE = np.arange(4, dtype=np.int32)
_LEAST_VARIANCE = 1e-20  # zero means that the slot is unused


@inline
def _priors(optimizer: "Bayes") -> Lanes:
    priors = splat(0, np.float32, 4)
    for k in range(4):
        priors = where(load(_LANE, 0, 4) == k, optimizer.prior_variances[k], priors)
    return priors


@inline
def _read(table: Array, slot: int, priors: Lanes) -> tuple[Lanes, Lanes]:
    variances = load(table, 8 * slot + 4, 4)
    return load(table, 8 * slot, 4), where(variances == 0, priors, variances)


@inline
def _moderated(mean: Lanes, variance: Lanes) -> Lanes:
    return mean / sqrt(1 + variance * (math.pi / 8))


@inline
def _moments(optimizer: "Bayes", state: State, row: Row) -> tuple[Lanes, Lanes]:
    """μ and s."""
    mean, variance = _read(
        state.table, INTERCEPT, splat(optimizer.intercept_variance, np.float32, 4)
    )
    priors = _priors(optimizer)
    for i in range(row.start, row.end):
        fetch_ahead(optimizer, state, row, i, 0)
        m, v = _read(state.table, int64(row.slots[i]), priors)
        x = row.values[i]
        mean, variance = mean + m * x, variance + v * (x * x)
    return mean + row.base, variance


@inline
def _sum(four: Lanes) -> float:
    low, high = halves(four)
    return lane(low + high, 0) + lane(low + high, 1)


@inline
def _dot(a: Lanes, b: Lanes) -> float:
    low, high = halves(a * b)
    return _sum(low + high)


@inline
def _stack(shared: Array, z: Lanes) -> tuple[float, float, Lanes]:
    """The stack's μ and s, and its covariance times its inputs."""
    inputs = convert(join(z, load(_CONSTANT, 0, 4)), np.float64)
    spread = load(shared, _COVARIANCE + 8 * 4, 8)
    for k in range(4):
        spread += load(shared, _COVARIANCE + 8 * k, 8) * lane(z, k)
    return _dot(load(shared, _MEANS, 8), inputs), max(_dot(spread, inputs), 0.0), spread


@inline
def _observe(mean: Lanes, variance: Lanes, label: float, weight: float) -> tuple[Lanes, Lanes]:
    """The factors (y − p)/d and h/d of the update.

    A heavy row is taken in parts of weight 1, 1, 2, 4, ..., as if it came so many times: in one
    step it would throw the score far past the label.
    """
    pull = tighten = splat(0, np.float32, 8)
    left, taken = splat(1, np.float32, 8), 0.0  # the share of s that is left
    while taken < weight:
        part = min(weight - taken, max(taken, 1.0))
        taken += part
        z = _moderated(mean + variance * pull, variance * left)
        odds = exp(clamp(z * (2 * label - 1), -30, 30))
        miss = 1 / (1 + odds)  # |y − p|
        h = miss * (miss * odds) * part
        shrink = 1 / (1 + variance * left * h)
        pull += left * shrink * miss * (part * (2 * label - 1))
        tighten += left * left * shrink * h
        left *= shrink
    return pull, tighten


@inline
def _update(table: Array, slot: int, x: float, priors: Lanes, pull: Lanes, tighten: Lanes) -> None:
    m, v = _read(table, slot, priors)
    vx = v * x
    v -= vx * vx * tighten
    store(table, 8 * slot, m + vx * pull)
    store(table, 8 * slot + 4, where(v > _LEAST_VARIANCE, v, _LEAST_VARIANCE))


class Bayes(NamedTuple):
    prior_variances: tuple[float, float, float, float] = (0.003, 0.03, 0.3, 3.0)
    intercept_variance: float = 4.0

    def width(self) -> int:
        return 8

    def coefficient(self, state: State, slot: int) -> float:
        total = state.shared[_MEANS + 4] if slot == INTERCEPT else 0.0
        for k in range(4):
            total += state.shared[_MEANS + k] * state.table[8 * slot + k]
        return total

    def score(self, state: State, row: Row) -> float:
        mean, variance = _moments(self, state, row)
        stack_mean, stack_variance, _ = _stack(state.shared, _moderated(mean, variance))
        return stack_mean / math.sqrt(1 + stack_variance * (math.pi / 8))

    def explain(self, state: State, row: Row, parts: Array) -> tuple[float, float]:
        """Once the row's variances are known, the score is linear in each lane's μ."""
        mean, variance = _moments(self, state, row)
        _, stack_variance, _ = _stack(state.shared, _moderated(mean, variance))
        scale = 1 / math.sqrt(1 + stack_variance * (math.pi / 8))
        ones, table = splat(1, np.float32, 4), state.table
        shares = (
            load(state.shared, _MEANS, 4) * convert(_moderated(ones, variance), np.float64) * scale
        )
        for i in range(row.start, row.end):
            means = convert(load(table, 8 * int64(row.slots[i]), 4), np.float64)
            parts[i] = _sum(shares * means) * row.values[i]
        intercept = _sum(shares * convert(load(table, 8 * INTERCEPT, 4), np.float64))
        return intercept + state.shared[_MEANS + 4] * scale, _sum(shares) * row.base

    def learn(self, loss: Loss, state: State, row: Row, label: float, weight: float) -> float:
        table, shared = state.table, state.shared
        mean, variance = _moments(self, state, row)
        stack_mean, stack_variance, spread = _stack(shared, _moderated(mean, variance))
        # The stack rides along in the upper lanes.
        means = join(mean, splat(stack_mean, np.float32, 4))
        variances = join(variance, splat(stack_variance, np.float32, 4))
        pulls, tightens = _observe(means, variances, label, weight)
        pull, tighten, priors = halves(pulls)[0], halves(tightens)[0], _priors(self)

        intercept_priors = splat(self.intercept_variance, np.float32, 4)
        _update(table, INTERCEPT, float32(1), intercept_priors, pull, tighten)
        for i in range(row.start, row.end):
            fetch_ahead(self, state, row, i, 1)
            _update(table, int64(row.slots[i]), row.values[i], priors, pull, tighten)
        store(shared, _MEANS, load(shared, _MEANS, 8) + spread * lane(pulls, 4))
        for k in range(_INPUTS):
            at = _COVARIANCE + 8 * k
            store(shared, at, load(shared, at, 8) - spread * lane(spread, k) * lane(tightens, 4))
        return stack_mean / math.sqrt(1 + stack_variance * (math.pi / 8))


RECIPE = Recipe(Bayes, np.float32, tuple(_STACK_PRIOR.ravel()), losses=("logistic",))
