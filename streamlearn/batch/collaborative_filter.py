"""Collaborative filtering: minimises J = Σ(uᵢ·vⱼ + μⱼ − rᵢⱼ)² / 2 + l2/2 · (‖U‖² + ‖V‖²).

The sum is over the observed ratings only, and μⱼ is item j's mean rating. With one side's factors
fixed, J is a ridge regression for each row of the other: alternating least squares repeats that.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from streamlearn.batch import inputs
from streamlearn.batch.estimator import Regressor, fitting
from streamlearn.batch.inputs import Data
from streamlearn.batch.optimizers import SOLVERS, Objective, Optimized, Solution
from streamlearn.batch.problems import warn_unconverged
from streamlearn.batch.ratings import Ratings, id_pairs, positions, read_ratings
from streamlearn.batch.threads import chunk_rows, map_chunks
from streamlearn.compiled import Array, kernel
from streamlearn.errors import DataError, UsageError


class RatingLists(NamedTuple):
    """The ratings grouped by user, or by item."""

    starts: Array
    others: Array
    values: Array


def _grouped(owners: Array, others: Array, values: Array, count: int) -> RatingLists:
    order = np.argsort(owners, kind="stable")
    starts = np.r_[0, np.bincount(owners, minlength=count).cumsum()]
    return RatingLists(starts, others[order], values[order])


@kernel
def _products(users: Array, items: Array, U: Array, V: Array, out: Array) -> None:
    for at in range(len(out)):
        product = 0.0
        for k in range(U.shape[1]):
            product += U[users[at], k] * V[items[at], k]
        out[at] = product


@kernel
def _normal_equations(lists: RatingLists, first: int, fixed: Array, A: Array, b: Array) -> None:
    """A = Σvvᵀ and b = Σrv over the ratings of each row from `first` on."""
    width = fixed.shape[1]
    for row in range(len(A)):
        for at in range(lists.starts[first + row], lists.starts[first + row + 1]):
            v = fixed[lists.others[at]]
            for j in range(width):
                v_j = v[j]
                b[row, j] += lists.values[at] * v_j
                for k in range(j + 1):
                    A[row, j, k] += v_j * v[k]
        for j in range(width):
            for k in range(j):
                A[row, k, j] = A[row, j, k]


def _predictions(users: Array, items: Array, U: Array, V: Array) -> Array:
    out, U, V = np.empty(len(users)), inputs.read_only(U), inputs.read_only(V)
    map_chunks(lambda r: _products(users[r], items[r], U, V, out[r]), len(out), 2**17)
    return out


def _ridge_rows(lists: RatingLists, fixed: Array, l2: float) -> Array:
    fixed, width = inputs.read_only(fixed), fixed.shape[1]

    def solve(rows: slice) -> Array:
        b = np.zeros((rows.stop - rows.start, width))
        A = np.zeros((*b.shape, width))
        _normal_equations(lists, rows.start, fixed, A, b)
        ridge = np.maximum(l2, 1e-12 * np.einsum("ijj->i", A) + 1e-100)  # solvable when l2 = 0
        A += ridge[:, None, None] * np.eye(width)
        return np.linalg.solve(A, b[..., None])[..., 0]

    count = len(lists.starts) - 1
    size = chunk_rows(width**2 * (len(lists.values) / count + 20), 2**22)
    return np.vstack(map_chunks(solve, count, size))


class CollaborativeFilterCost(Objective):
    """J (with μ = 0) and its gradient. θ is U and then V, row by row, without a side held fixed."""

    def __init__(
        self,
        ratings: Data,
        n_factors: int,
        l2: float = 0.0,
        user_factors: Data = None,
        item_factors: Data = None,
    ) -> None:
        self._ratings = ratings if isinstance(ratings, Ratings) else read_ratings(ratings)
        self._l2 = inputs.number("l2", l2)
        self.n_rows = len(self._ratings.values)
        self.unit = float(np.linalg.norm(self._ratings.values)) or 1.0  # J is a sum, not a mean
        if user_factors is not None and item_factors is not None:
            raise UsageError("give user_factors or item_factors, not both: one side is learned")
        given = {"user_factors": user_factors, "item_factors": item_factors}
        self._fixed = [f if f is None else inputs.matrix(f, name=n) for n, f in given.items()]
        widths = [fixed.shape[1] for fixed in self._fixed if fixed is not None]
        self._width = widths[0] if widths else inputs.count("n_factors", n_factors)
        for name, fixed, count in zip(given, self._fixed, self._ratings.shape, strict=True):
            if fixed is not None:
                inputs.require_shape(fixed, (count, self._width), name)
        self._learned = [side for side in (0, 1) if self._fixed[side] is None]
        self.size = self._width * sum(self._ratings.shape[side] for side in self._learned)

    def factors(self, theta: Array) -> list[Array]:
        """U and V; those that are learned are views of θ."""
        inputs.require_shape(theta, (self.size,), "theta")
        rows = theta.reshape(-1, self._width)
        (users, items), (U, V) = self._ratings.shape, self._fixed
        return [rows[:users] if U is None else U, rows[-items:] if V is None else V]

    def _errors(self, theta: Array, rows: slice | Array) -> Array:
        users, items, values, _, _ = self._ratings
        return _predictions(users[rows], items[rows], *self.factors(theta)) - values[rows]

    def _value(self, theta: Array, errors: Array) -> float:
        return float(np.square(errors).sum() + self._l2 * np.square(theta).sum()) / 2

    def _gradient(self, theta: Array, errors: Array, rows: slice | Array) -> Array:
        places = self._ratings.users[rows], self._ratings.items[rows]
        E = scipy.sparse.coo_array((errors, places), shape=self._ratings.shape)
        U, V = self.factors(theta)
        sides = [E.T @ U if side else E @ V for side in self._learned]
        return np.concatenate(sides, axis=None) * (self.n_rows / len(errors)) + self._l2 * theta

    def __call__(self, theta: Data) -> tuple[float, Array]:
        theta, everything = inputs.floats(theta, "theta"), slice(None)
        errors = self._errors(theta, everything)
        return self._value(theta, errors), self._gradient(theta, errors, everything)

    def batch_gradient(self, theta: Array, rows: Array) -> Array:
        return self._gradient(theta, self._errors(theta, rows), rows)

    def alternate(self, theta: Array, max_iter: int, tol: float) -> Solution:
        """Alternating least squares, until a round lowers J by less than `tol` of it."""
        users, items, values, _, _ = self._ratings
        shape, factors = self._ratings.shape, self.factors(theta)
        lists = _grouped(users, items, values, shape[0]), _grouped(items, users, values, shape[1])
        history = [self._value(theta, self._errors(theta, slice(None)))]
        converged = False
        while len(history) <= max_iter and not converged:
            for side in self._learned:
                factors[side][:] = _ridge_rows(lists[side], factors[1 - side], self._l2)
            if len(self._learned) == 2:
                _balance(*factors)
            history.append(self._value(theta, self._errors(theta, slice(None))))
            converged = len(self._learned) == 1 or history[-2] - history[-1] <= tol * history[-2]
        if not converged and tol > 0:
            warn_unconverged("als", max_iter, "raise max_iter, tol or l2")
        return Solution(theta, np.array(history), converged)


def _balance(U: Array, V: Array) -> None:
    """Keep UVᵀ and minimise ‖U‖² + ‖V‖², which alternation alone approaches very slowly."""
    (left, a), (right, b) = np.linalg.qr(U), np.linalg.qr(V)
    p, singular, q = np.linalg.svd(a @ b.T, full_matrices=False)
    for factors, axes in (U, left @ p), (V, right @ q.T):
        factors[:, : len(singular)], factors[:, len(singular) :] = axes * np.sqrt(singular), 0


@dataclass(eq=False)
class CollaborativeFilter(Optimized, Regressor):
    """Predicts ratings from `n_factors` numbers for each user and item.

    `solver` is "als" or any solver of `minimize`. `normalize=False` sets μ to zero.
    """

    n_factors: int = 10
    l2: float = 1.0
    solver: str = "als"
    normalize: bool = True

    @fitting
    def fit(
        self, X: Data, y: Data = None, *, user_factors: Data = None, item_factors: Data = None
    ) -> Self:
        """X is a users × items matrix, sparse or with NaN gaps; or (user, item) pairs rated y.

        Given `user_factors` or `item_factors`, in the order of the sorted ids, it holds those
        fixed and learns the other side.
        """
        ratings = read_ratings(X, y)
        if y is not None:
            self._remember_names(X)
        users, items, values, self.users_, self.items_ = ratings
        self._rated = _grouped(users, items, values, len(self.users_))
        counts = np.bincount(items, minlength=len(self.items_))
        self._has_factors = counts > 0
        self.mean_ = float(values.mean()) if self.normalize else 0.0
        means = np.bincount(items, values, len(counts)) / np.maximum(counts, 1)
        self.item_means_ = np.where(self._has_factors & bool(self.normalize), means, self.mean_)
        centred = ratings._replace(values=values - self.item_means_[items])
        cost = CollaborativeFilterCost(centred, self.n_factors, self.l2, user_factors, item_factors)
        start = np.random.default_rng(self.random_state).normal(0, 0.1, cost.size)
        if inputs.choice("solver", self.solver, ("als", *SOLVERS)) == "als":
            tol = 1e-4 if self.tol is None else inputs.number("tol", self.tol)
            solution = cost.alternate(start, inputs.count("max_iter", self.max_iter), tol)
        else:
            solution = self._minimize(cost, start, self.solver)
        self._record(solution)
        self.user_factors_, self.item_factors_ = (f.copy() for f in cost.factors(solution.theta))
        if item_factors is not None:
            self._has_factors[:] = True
        return self

    def predict(self, X: Data) -> Array:
        """Rate (user, item) pairs: the item's mean for a new user, `mean_` for a new item."""
        self._require_fitted()
        self._check_names(X)
        users, items = map(positions, (self.users_, self.items_), id_pairs(X))
        predicted = np.where(items >= 0, self.item_means_[items], self.mean_)
        known = (users >= 0) & (items >= 0)
        factors = self.user_factors_, self.item_factors_
        predicted[known] += _predictions(users[known], items[known], *factors)
        return predicted

    def recommend(self, user: Any, n: int = 10) -> list[tuple[Any, float]]:
        """The best items that the user has not rated, with their predicted ratings."""
        self._require_fitted()
        (row,) = positions(self.users_, np.array([user]))
        predicted, allowed = self.item_means_.copy(), self._has_factors.copy()
        if row >= 0:
            predicted += self.item_factors_ @ self.user_factors_[row]
            starts, rated, _ = self._rated
            allowed[rated[starts[row] : starts[row + 1]]] = False
        return self._first(-predicted, predicted, allowed, n)

    def similar_items(self, item: Any, n: int = 10) -> list[tuple[Any, float]]:
        """The items whose factors are closest to this item's, with their distances."""
        self._require_fitted()
        (row,) = positions(self.items_, np.array([item]))
        if row < 0 or not self._has_factors[row]:
            raise DataError(f"item {item!r} has no ratings")
        distances = np.linalg.norm(self.item_factors_ - self.item_factors_[row], axis=1)
        allowed = self._has_factors & (np.arange(len(distances)) != row)
        return self._first(distances, distances, allowed, n)

    def _first(self, key: Array, shown: Array, allowed: Array, n: int) -> list[tuple[Any, float]]:
        rows = np.flatnonzero(allowed)[np.argsort(key[allowed], kind="stable")]
        rows = rows[: inputs.count("n", n)]
        return list(zip(self.items_[rows].tolist(), shown[rows].tolist(), strict=True))
