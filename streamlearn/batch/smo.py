"""The kernel SVM's dual: minimises βᵀKβ/2 − y·β with Σβ = 0 and 0 ≤ yβ ≤ C, by SMO.

β = yα. With g = y − Kβ, each step raises the βᵢ of greatest g and lowers the βⱼ that then gains
most, (gᵢ − gⱼ)² / (Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ). The compiled loop returns to Python for each row of K that
is not cached, so one solver serves every kernel function.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamlearn.batch.rows import LANES
from streamlearn.compiled import Array, inline, kernel
from streamlearn.compiled.lanes import Lanes, convert, lane, splat, where
from streamlearn.compiled.memory import load, store

_CONVERGED, _PAUSED = -1, -2
_I, _J, _STEPS = 0, 1, 2
_FLAT = 1e-12  # stands in for a curvature that is not positive
_STEPS_A_CALL = 2000  # so that Ctrl-C is heard


class KernelCache(NamedTuple):
    """The most recently used rows of K, in float32, each padded to a whole number of lanes."""

    values: Array
    slot_of: Array  # for each row; −1 if it is not held
    row_in: Array  # for each slot
    last_use: Array  # for each slot
    clock: Array
    diagonal: Array


class KernelDual(NamedTuple):
    beta: Array
    low: Array
    high: Array
    g: Array
    progress: Array  # the chosen i and j (−1 until chosen), and the steps taken


class Expansion(NamedTuple):
    beta: Array
    intercept: float
    iterations: int
    converged: bool


@inline
def _position(best: Lanes, starts: Lanes) -> int:
    winner = 0
    for other in range(1, LANES):
        if lane(best, other) > lane(best, winner):
            winner = other
    return int(lane(starts, winner)) + winner if lane(best, winner) > -np.inf else -1


@inline
def _row(cache: KernelCache, start: int) -> Lanes:
    return convert(load(cache.values, start, LANES), np.float64)


@inline
def _use(cache: KernelCache, row: int) -> int:
    """Where a cached row starts."""
    cache.clock[0] += 1
    cache.last_use[cache.slot_of[row]] = cache.clock[0]
    return cache.slot_of[row] * len(cache.diagonal)


@inline
def _partner(dual: KernelDual, cache: KernelCache, i: int, tol: float) -> int:
    """The best j for i, or −1 if no pair violates optimality by more than `tol`."""
    row_i, g_i, k_ii = _use(cache, i), dual.g[i], cache.diagonal[i]
    best, starts = splat(-np.inf, np.float64, LANES), splat(0, np.float64, LANES)
    widest = splat(0, np.float64, LANES)
    for t in range(0, len(dual.g), LANES):
        can_fall = load(dual.beta, t, LANES) > load(dual.low, t, LANES)
        gap = where(can_fall, g_i - load(dual.g, t, LANES), 0.0)
        widest = where(gap > widest, gap, widest)
        curvature = k_ii + load(cache.diagonal, t, LANES) - 2.0 * _row(cache, row_i + t)
        gain = where(gap > 0.0, gap * gap / where(curvature > _FLAT, curvature, _FLAT), -np.inf)
        starts = where(gain > best, t, starts)
        best = where(gain > best, gain, best)
    for other in range(LANES):
        if lane(widest, other) > tol:
            return _position(best, starts)
    return -1


@inline
def _step(dual: KernelDual, cache: KernelCache, i: int, j: int) -> int:
    """Optimise the pair, update g, and return the next i."""
    beta, low, high, g, _ = dual
    row_i, row_j = _use(cache, i), _use(cache, j)
    curvature = cache.diagonal[i] + cache.diagonal[j] - 2.0 * cache.values[row_i + j]
    room_i, room_j = high[i] - beta[i], beta[j] - low[j]
    step = min((g[i] - g[j]) / max(curvature, _FLAT), room_i, room_j)
    beta[i] = high[i] if step == room_i else beta[i] + step
    beta[j] = low[j] if step == room_j else beta[j] - step
    best, starts = splat(-np.inf, np.float64, LANES), splat(0, np.float64, LANES)
    for t in range(0, len(g), LANES):
        new = load(g, t, LANES) - step * (_row(cache, row_i + t) - _row(cache, row_j + t))
        store(g, t, new)
        rising = where(load(beta, t, LANES) < load(high, t, LANES), new, -np.inf)
        starts = where(rising > best, t, starts)
        best = where(rising > best, rising, best)
    return _position(best, starts)


@kernel
def _advance(dual: KernelDual, cache: KernelCache, tol: float, last_step: int) -> int:
    """Take steps. Returns _CONVERGED, _PAUSED, or a row of K that is needed to go on."""
    progress = dual.progress
    while progress[_STEPS] < last_step:
        i = progress[_I]
        if i < 0:
            return _CONVERGED
        if cache.slot_of[i] < 0:
            return i
        if progress[_J] < 0:
            progress[_J] = _partner(dual, cache, i, tol)
        j = progress[_J]
        if j < 0:
            return _CONVERGED
        if cache.slot_of[j] < 0:
            return j
        progress[_I], progress[_J] = _step(dual, cache, i, j), -1
        progress[_STEPS] += 1
    return _PAUSED


def _padded(values: Array) -> Array:
    return np.pad(values.astype(np.float64), (0, -len(values) % LANES))


class Solver:
    """Solves problems that share K, keeping at most `megabytes` of it (and at least two rows)."""

    def __init__(self, row_of: Callable[[int], Array], diagonal: Array, megabytes: float) -> None:
        self._row_of, self._count = row_of, len(diagonal)
        diagonal = _padded(diagonal.astype(np.float32))
        slots = min(max(2, int(megabytes * 2**20 / (4 * len(diagonal)))), self._count)
        self._table = np.zeros((slots, len(diagonal)), np.float32)
        slot_of, row_in = np.full(self._count, -1), np.full(slots, -1)
        uses = np.zeros(slots, np.int64), np.zeros(1, np.int64)
        self._cache = KernelCache(self._table.ravel(), slot_of, row_in, *uses, diagonal)

    def _load(self, row: int) -> None:
        cache = self._cache
        slot = cache.last_use.argmin()
        if cache.row_in[slot] >= 0:
            cache.slot_of[cache.row_in[slot]] = -1
        self._table[slot, : self._count] = self._row_of(row)
        cache.slot_of[row], cache.row_in[slot] = slot, row

    def solve(self, y: Array, C: float, tol: float, max_iter: int) -> Expansion:
        """y holds ±1. An iteration is as many steps as there are rows, and at least 1,000."""
        g = _padded(y)  # the padding's β has no room either way, so it is never chosen
        beta, low, high = np.zeros(len(g)), np.minimum(C * g, 0), np.maximum(C * g, 0)
        dual = KernelDual(beta, low, high, g, np.array([y.argmax(), -1, 0]))
        outcome, most = _PAUSED, max_iter * max(len(y), 1000)
        while outcome != _CONVERGED and dual.progress[_STEPS] < most:
            last_step = min(int(dual.progress[_STEPS]) + _STEPS_A_CALL, most)
            outcome = _advance(dual, self._cache, tol, last_step)
            if outcome >= 0:
                self._load(outcome)
        # b = g wherever β is strictly within its bounds; without such rows, any b between fits.
        rising, falling = beta < high, beta > low
        free = rising & falling
        intercept = g[free].mean() if free.any() else (g[rising].max() + g[falling].min()) / 2
        iterations = math.ceil(dual.progress[_STEPS] * max_iter / most)
        return Expansion(beta[: len(y)], float(intercept), iterations, outcome == _CONVERGED)
