"""The linear SVM: minimises ‖w‖²/2 + C Σ max(0, 1 − y(w·x + b)), by dual coordinate descent.

The dual is min ‖w‖²/2 − Σα, with w = Σαyx, 0 ≤ α ≤ C and Σαy = 0. One α at a time cannot keep
that equality, so it enters as the augmented Lagrangian term b·r + ρr²/2, where r = Σαy; its
multiplier b is the intercept, which is thus not penalised.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from streamlearn.batch.inputs import Matrix
from streamlearn.batch.rows import Rows, add_to, dot, fetch, rows_of
from streamlearn.compiled import Array, inline, kernel
from streamlearn.compiled.memory import prefetch

_Y, _ALPHA, _CURVATURE, _FIELDS = 0, 1, 2, 4  # a row's state, side by side in one cache line


class LinearDual(NamedTuple):
    state: Array
    weights: Array
    offset: Array  # b + ρr, and r
    C: float
    rho: float


class Hyperplane(NamedTuple):
    weights: Array
    intercept: float
    iterations: int
    converged: bool


@inline
def _shuffle(active: Array, count: int, seed: int) -> int:
    for i in range(count - 1, 0, -1):
        seed = seed * 6364136223846793005 + 1442695040888963407  # a linear congruential generator
        j = ((seed >> 33) & 0x7FFFFFFF) * (i + 1) >> 31
        active[i], active[j] = active[j], active[i]
    return seed


@kernel
def _descend(X: Rows, dual: LinearDual, active: Array, seed: int, budget: int) -> None:
    """Shuffled passes over the active rows, dropping those whose α is held firmly at a bound."""
    state, weights, offset, C, rho = dual
    count, reach = len(active), np.inf
    while budget > 0 and count > 0:
        seed = _shuffle(active, count, seed)
        budget -= count
        kept, squares, moved = 0, 0.0, 0
        for i in range(count):
            ahead = active[min(i + 8, count - 1)]
            fetch(X, ahead)
            prefetch(state, ahead * _FIELDS)
            row = active[i]
            at = row * _FIELDS
            y, alpha = state[at + _Y], state[at + _ALPHA]
            slope = y * (dot(X, row, weights) + offset[0]) - 1
            if (alpha == 0 and slope > reach) or (alpha == C and slope < -reach):
                continue
            active[kept] = row
            kept += 1
            new = min(max(alpha - slope / state[at + _CURVATURE], 0.0), C)
            if new != alpha:
                squares += slope * slope
                moved += 1
                state[at + _ALPHA] = new
                step = (new - alpha) * y
                add_to(X, row, step, weights)
                offset[0] += rho * step
                offset[1] += step
        offset[0] += rho * offset[1]  # the multiplier's update, b ← b + ρr
        count, reach = kept, 2 * np.sqrt(squares / max(moved, 1))
        if reach < 1e-12:
            break


def fit_hyperplanes(
    X: Matrix, signs: Array, C: float, tol: float, max_iter: int, random: np.random.Generator
) -> list[Hyperplane]:
    """One for each row of `signs`, until the duality gap is `tol` of the cost."""
    if scipy.sparse.issparse(X):
        mean, norms = np.zeros(X.shape[1]), X.power(2).sum(axis=1)
    else:
        mean = np.ones(len(X)) @ X / len(X)  # centring moves only b, and saves many passes
        X = X - mean
        norms = np.einsum("ij,ij->i", X, X)
    planes = [_solve(X, y, norms, C, tol, max_iter, random) for y in signs]
    return [p._replace(intercept=p.intercept - p.weights @ mean) for p in planes]


def _solve(
    X: Matrix, y: Array, norms: Array, C: float, tol: float, most: int, random: np.random.Generator
) -> Hyperplane:
    # b acts as one more feature of ordinary size, but large enough to cross the margin at any C.
    rho = max(float(norms.mean()) / min(X.shape[1], 20), 1 / (C * len(y)))
    state = np.zeros((len(y), _FIELDS))
    state[:, _Y], state[:, _CURVATURE] = y, norms + rho
    dual = LinearDual(state.ravel(), np.zeros(X.shape[1]), np.zeros(2), C, rho)
    rows, weights, alpha = rows_of(X), dual.weights, state[:, _ALPHA]
    iterations, converged = 0, False
    while iterations < most and not converged:
        iterations += 1
        active = np.arange(len(y), dtype=np.int32)
        _descend(rows, dual, active, int(random.integers(2**62)), max(4 * len(y), 20_000))
        intercept, imbalance = dual.offset
        slopes = y * (X @ weights + intercept) - 1
        hinge = C * np.maximum(-slopes, 0).sum()
        # The gap at this b; r is the cost's slope in b, and the margin is b's natural unit.
        gap = hinge + alpha @ slopes + abs(imbalance)
        converged = bool(gap <= tol * (weights @ weights / 2 + hinge))
    return Hyperplane(weights, float(dual.offset[0]), iterations, converged)
