"""Vowpal Wabbit's default learner: adaptive, normalised and importance-invariant, each optional.

For a row of weight h whose loss has the slope g, with ρ = decay_power and ζ = 1 − ρ:

    adaptive     G += h·g²·x²                     R = G^−ρ        s = learning_rate·h
    normalised   S = max(S, |x|), w rescaled      R ×= S^−2ζ      m = (Σh / Σh·Σ(x/S)²)^ζ
    invariant    u = flow(s·κ)/κ with κ = m·Σx²R, in place of u = −s·g          w += u·m·R·x

Without the first, s falls as t^−ρ, where t is the weight so far (Ross et al., 2013; Karampatziakis
and Langford, 2011). The penalties act on all weights at once: a weight is c·shrink(w, γ).
A slot holds w − initial_weight, G − initial_t, S and the latest R.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlearn.compiled import Array, float32, float64, helper, inline, int64, kernel
from streamlearn.compiled.functions import lane_sum
from streamlearn.compiled.lanes import bits, splat, sqrt, where
from streamlearn.hashing.spaces import INTERCEPT
from streamlearn.learning.losses import LOSSES, Loss, flow, is_spent, slope
from streamlearn.learning.optimizers.bounds import (
    UNBOUNDED,
    Bounds,
    bounded,
    bounded_parts,
    reported,
)
from streamlearn.learning.optimizers.contract import Recipe, Row, State, fetch_ahead, shrink
from streamlearn.learning.optimizers.eights import read_eight, repeats_a_slot, write_eight

# State.shared: the weight of all rows, Σh and Σh·Σ(x/S)² of those that updated, then c and γ.
SEEN, UPDATED, NORMS, CONTRACTION, GRAVITY = range(5)
_LEAST_SQUARE, _MOST_SQUARE = float32(1.2e-38), float32(3e38)
_ONE = float32(1)


@inline
def _weight(self: "Invariant", state: State, slot: int) -> float:
    """Before the contraction c."""
    weight = state.table[4 * slot] + float32(self.initial_weight)
    return shrink(weight, float32(state.shared[GRAVITY]))


@inline
def _raw_score(self: "Invariant", state: State, row: Row) -> float:
    total = float32(0)
    if state.shared[GRAVITY] or self.initial_weight:
        for i in range(row.start, row.end):
            fetch_ahead(self, state, row, i, 0)
            total += _weight(self, state, int64(row.slots[i])) * row.values[i]
    else:
        for i in range(row.start, row.end):
            fetch_ahead(self, state, row, i, 0)
            total += state.table[4 * int64(row.slots[i])] * row.values[i]
    if self.intercept:
        total += _weight(self, state, INTERCEPT)
    contraction = state.shared[CONTRACTION]
    return contraction * total + row.base * (contraction if self.as_vw else 1.0)


@inline
def _power(base: float, exponent: float) -> float:
    return math.sqrt(base) if exponent == 0.5 else base if exponent == 1 else base**exponent


@inline
def _zeta(self: "Invariant") -> float:
    return 1.0 if self.decay_power == 0.5 and not self.adaptive else 1 - self.decay_power


@inline
def _rate(
    self: "Invariant", table: Array, at: int, x: float, g_squared: float
) -> tuple[float, float]:
    """Update a slot's G, S and R. Returns x²R and (x/S)²."""
    square, inverse = x * x, _ONE
    if square < _LEAST_SQUARE:
        return float32(0), float32(0)
    if self.adaptive:
        table[at + 1] = min(table[at + 1] + max(g_squared * square, _LEAST_SQUARE), _MOST_SQUARE)
        inverse = float32(_power(table[at + 1] + float32(self.initial_t), self.decay_power))
    share = float32(0)
    if self.normalize:
        scale = max(table[at + 2], abs(x))
        if 0 < table[at + 2] < scale:
            kept = _power(table[at + 2] / scale, 2 * _zeta(self))
            table[at] = (table[at] + self.initial_weight) * kept - self.initial_weight
        table[at + 2], share = scale, square / (scale * scale)
        inverse *= float32(_power(scale, 2 * _zeta(self)))
    table[at + 3] = _ONE / inverse
    return square * table[at + 3], share


@helper
def _rates_in_turn(
    self: "Invariant", state: State, row: Row, start: int, end: int, g_squared: float
) -> tuple[float, float]:
    kappa = norm = float32(0)
    for i in range(start, end):
        fetch_ahead(self, state, row, i, 1)
        reach, share = _rate(self, state.table, 4 * int64(row.slots[i]), row.values[i], g_squared)
        kappa, norm = kappa + reach, norm + share
    return kappa, norm


@inline
def _usual_rates(
    self: "Invariant", state: State, row: Row, g_squared: float
) -> tuple[float, float]:
    """The sums of `_rate` for an adaptive rule with ρ = ½, where R = 1/(√G·S)."""
    kappas = norms = splat(0, np.float32, 8)
    kappa = norm = float32(0)
    for i in range(row.start, row.end, 8):
        x, (w, sums, old_scale, old_rate) = read_eight(state.table, row, i)
        size, square = where(x < 0, 0 - x, x), x * x
        counts, gain = square >= _LEAST_SQUARE, square * g_squared
        total = sums + where(gain > _LEAST_SQUARE, gain, _LEAST_SQUARE)
        grows = (size > old_scale) & (size > (0 if self.normalize else math.inf))
        is_odd = (grows & (old_scale > 0)) | (total > _MOST_SQUARE)
        if repeats_a_slot(row, i) | bits(is_odd):
            reach, share = _rates_in_turn(self, state, row, i, min(i + 8, row.end), g_squared)
            kappa, norm = kappa + reach, norm + share
            continue
        scale, root = where(grows & counts, size, old_scale), sqrt(total + self.initial_t)
        rate = where(counts, 1 / (root * scale if self.normalize else root), old_rate)
        write_eight(state.table, row, i, (w, where(counts, total, sums), scale, rate))
        ratio = x * rate * root
        kappas, norms = kappas + square * rate, norms + ratio * ratio
    return kappa + lane_sum(kappas), norm + lane_sum(norms)


@inline
def _rates(self: "Invariant", state: State, row: Row, g_squared: float) -> tuple[float, float]:
    """Σx²R and Σ(x/S)²."""
    kappa = norm = float32(0)
    if self.adaptive and self.decay_power == 0.5:
        kappa, norm = _usual_rates(self, state, row, g_squared)
    elif self.adaptive or self.normalize:
        kappa, norm = _rates_in_turn(self, state, row, row.start, row.end, g_squared)
    elif self.invariant_steps:
        for i in range(row.start, row.end):
            kappa += row.values[i] * row.values[i]
    if self.intercept:
        reach, share = _rate(self, state.table, 4 * INTERCEPT, _ONE, g_squared)
        kappa, norm = kappa + reach, norm + share
    return kappa, norm


@inline
def _step_size(self: "Invariant", seen: float) -> float:
    if self.adaptive:
        return self.learning_rate
    start = self.initial_t if self.initial_t and not self.normalize else 1.0
    return self.learning_rate * _power(start / (self.initial_t + seen), self.decay_power)


@inline
def _move(self: "Invariant", state: State, row: Row, amount: float) -> None:
    table = state.table
    if self.adaptive or self.normalize:
        for i in range(row.start, row.end):
            at = 4 * int64(row.slots[i])
            table[at] += amount * (row.values[i] * table[at + 3])
    else:
        for i in range(row.start, row.end):
            fetch_ahead(self, state, row, i, 1)
            table[4 * int64(row.slots[i])] += amount * row.values[i]
    if self.intercept:
        table[4 * INTERCEPT] += amount * table[4 * INTERCEPT + 3]


@helper
def _fold(self: "Invariant", state: State) -> None:
    for slot in range(len(state.table) // 4):
        if state.table[4 * slot] or self.initial_weight:
            weight = state.shared[CONTRACTION] * _weight(self, state, slot)
            state.table[4 * slot] = weight - self.initial_weight
    state.shared[CONTRACTION], state.shared[GRAVITY] = 1, 0


@kernel
def fold_penalties(self: "Invariant", state: State) -> None:
    """Put c and γ into the weights, and start them afresh."""
    _fold(self, state)


class Invariant(NamedTuple):
    learning_rate: float = 0.5
    decay_power: float = 0.5
    initial_t: float = 0.0
    adaptive: bool = True
    normalize: bool = True
    invariant_steps: bool = True
    l1: float = 0.0
    l2: float = 0.0
    intercept: bool = True
    initial_weight: float = 0.0
    bounds: Bounds = UNBOUNDED
    as_vw: bool = False  # for `streamlearn vw`: scores are returned unbounded, and c shrinks bases

    def width(self) -> int:
        return 4

    def coefficient(self, state: State, slot: int) -> float:
        is_unused = slot == INTERCEPT and not self.intercept
        return 0.0 if is_unused else state.shared[CONTRACTION] * _weight(self, state, slot)

    def score(self, state: State, row: Row) -> float:
        return reported(self, state, _raw_score(self, state, row))

    def explain(self, state: State, row: Row, parts: Array) -> tuple[float, float]:
        return bounded_parts(self, state, row, parts, _raw_score(self, state, row))

    def learn(self, loss: Loss, state: State, row: Row, label: float, weight: float) -> float:
        raw, shared = _raw_score(self, state, row), state.shared
        score = bounded(self.bounds, state.labels, raw)
        shared[SEEN] += weight
        g = slope(loss, score, label)
        g_squared = float32(min(weight * g * g, _MOST_SQUARE))
        if g_squared > 0 and not is_spent(loss, score, label):
            kappa, norm = _rates(self, state, row, g_squared)
            multiplier = 1.0
            if self.normalize:
                shared[UPDATED] += weight
                shared[NORMS] += weight * norm
                updated, norms = self.initial_t + shared[UPDATED], self.initial_t + shared[NORMS]
                multiplier = _power(updated / norms, _zeta(self)) if norms else 0.0
            size, reach = weight * _step_size(self, shared[SEEN]), float64(kappa) * multiplier
            step = -size * g
            if self.invariant_steps and reach:
                step = flow(loss, score, label, size * reach) / reach
            elif self.invariant_steps:
                step *= multiplier > 0
            if self.l1 + self.l2 and abs(step) > 1e-8:
                size = -step / g if abs(g) > 1e-8 else 0.0
                shared[CONTRACTION] *= 1 - self.l2 * size
                shared[GRAVITY] += self.l1 * size
                step /= shared[CONTRACTION]
            _move(self, state, row, float32(step * multiplier))
            if shared[CONTRACTION] < 1e-9 or shared[GRAVITY] > 1e3:
                _fold(self, state)
        return raw if self.as_vw else score


RECIPE = Recipe(Invariant, np.float32, (0.0, 0.0, 0.0, 1.0, 0.0), losses=tuple(LOSSES))
