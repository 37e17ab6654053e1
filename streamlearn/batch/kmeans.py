"""k-means: minimises the distortion J = Σ‖x − μ(x)‖² / m, where μ(x) is x's closest centroid.

Lloyd's iteration with Hamerly's bounds: each row keeps an upper bound on the distance to its
centroid and a lower bound on that to any other, and is looked at only when the two cross.
"""

import math
import warnings
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from streamlearn.batch import inputs
from streamlearn.batch.estimator import Transformer, fitting
from streamlearn.batch.inputs import Data, Seed
from streamlearn.batch.moments import mean_and_variance
from streamlearn.batch.problems import ConvergenceWarning, warn_unconverged
from streamlearn.batch.rows import LANES
from streamlearn.batch.threads import chunk_rows, map_chunks
from streamlearn.compiled import Array, inline, kernel
from streamlearn.compiled.functions import lane_sum
from streamlearn.compiled.lanes import Lanes, lane, splat, where
from streamlearn.compiled.memory import load, store
from streamlearn.errors import DataError


class RowBounds(NamedTuple):
    labels: Array  # −1 before the first assignment
    upper: Array
    lower: Array


class _Run(NamedTuple):
    inertia: float
    centroids: Array
    labels: Array
    iterations: int
    converged: bool


def _in_lanes(centroids: Array) -> Array:
    """Groups × features × LANES centroids, filled up with centroids at infinity."""
    filler = np.full((-len(centroids) % LANES, centroids.shape[1]), np.inf)
    groups = np.vstack([centroids, filler]).reshape(-1, LANES, centroids.shape[1])
    return groups.transpose(0, 2, 1).copy()


def _chunk(X: Array) -> int:
    return chunk_rows(X.shape[1] + 8, 2**21)


@inline
def _squared_distances(x: Array, groups: Array, group: int) -> Lanes:
    squares = splat(0, np.float64, LANES)
    for j in range(len(x)):
        difference = load(groups, (group * len(x) + j) * LANES, LANES) - x[j]
        squares += difference * difference
    return squares


@inline
def _two_closest(x: Array, groups: Array) -> tuple[int, float, float]:
    label, first, second = 0, np.inf, np.inf
    for group in range(len(groups)):
        squares = _squared_distances(x, groups, group)
        for i in range(LANES):
            square = lane(squares, i)
            label = group * LANES + i if square < first else label
            second = min(second, max(square, first))
            first = min(first, square)
    return label, math.sqrt(first), math.sqrt(second)


@kernel
def _assign(X: Array, groups: Array, shifts: Array, bounds: RowBounds, changes: Array) -> None:
    """Relabel the rows, and note the change in each cluster's sum and (last column) count.

    `shifts` gives how far each centroid moved, and the farthest move among the others.
    """
    labels, upper, lower = bounds
    width = X.shape[1]
    for row in range(len(X)):
        old = labels[row]
        if old >= 0:
            upper[row] += shifts[0, old]
            lower[row] -= shifts[1, old]
            if upper[row] < lower[row]:
                continue
        new, upper[row], lower[row] = _two_closest(X[row], groups)
        if new != old:
            labels[row] = new
            for cluster, sign in ((new, 1.0), (np.int64(old), -1.0)):
                if cluster >= 0:
                    for j in range(width):
                        changes[cluster, j] += sign * X[row, j]
                    changes[cluster, width] += sign


@kernel
def _tighten(X: Array, centroids: Array, labels: Array, squares: Array) -> None:
    """Lower each of `squares` to the row's squared distance from the centroid of its label."""
    width = X.shape[1]
    whole = width & -LANES
    for row in range(len(X)):
        sums = splat(0, np.float64, LANES)
        for j in range(0, whole, LANES):
            gap = load(X, row * width + j, LANES) - load(centroids, labels[row] * width + j, LANES)
            sums += gap * gap
        square = lane_sum(sums)
        for j in range(whole, width):
            square += (X[row, j] - centroids[labels[row], j]) ** 2
        squares[row] = min(squares[row], square)


@kernel
def _try_candidates(X: Array, groups: Array, squares: Array, inertias: Array) -> None:
    """The inertia that adding each of LANES candidates as a centroid would leave."""
    sums = splat(0, np.float64, LANES)
    for row in range(len(X)):
        new = _squared_distances(X[row], groups, 0)
        sums += where(new < squares[row], new, squares[row])
    store(inertias, 0, sums)


def _squares_to(X: Array, centroids: Array, labels: Array, ceiling: Array | None = None) -> Array:
    squares = np.full(len(X), np.inf) if ceiling is None else ceiling
    centroids = inputs.read_only(centroids)
    map_chunks(lambda r: _tighten(X[r], centroids, labels[r], squares[r]), len(X), _chunk(X))
    return squares


def _plus_plus(X: Array, clusters: int, random: np.random.Generator) -> Array:
    """Greedy k-means++: draw candidates in proportion to squared distance, and keep the best."""
    chosen, zeros = [int(random.integers(len(X)))], np.zeros(len(X), np.int32)
    squares = np.full(len(X), np.inf)

    def inertias_with(candidates: Array) -> Array:
        groups = _in_lanes(X[candidates])

        def part(rows: slice) -> Array:
            _try_candidates(X[rows], groups, squares[rows], inertias := np.empty(LANES))
            return inertias

        return np.sum(map_chunks(part, len(X), _chunk(X)), axis=0)

    while len(chosen) < clusters:
        cumulative = _squares_to(X, X[chosen[-1:]], zeros, squares).cumsum()
        candidates = cumulative.searchsorted(random.random(LANES) * cumulative[-1])
        chosen.append(int(candidates[inertias_with(candidates).argmin()]))
    return X[chosen]


class _Assignment:
    """The rows' closest centroids, and the clusters' sums, kept up to date as centroids move."""

    def __init__(self, X: Array, centroids: Array) -> None:
        self._X, self.centroids = X, centroids
        self.labels = np.full(len(X), -1, np.int32)
        self._bounds = self.labels, np.empty(len(X)), np.empty(len(X))
        self._sums = np.zeros((len(centroids), X.shape[1] + 1))
        self.move_to(centroids)

    def move_to(self, centroids: Array) -> float:
        """Returns the sum of the squared moves."""
        moves = np.linalg.norm(centroids - self.centroids, axis=1)
        second, first = np.sort(np.r_[0.0, moves])[-2:]
        shifts = np.array([moves, np.where(moves == first, second, first)])
        self.centroids, groups = centroids, _in_lanes(centroids)

        def relabel(rows: slice) -> Array:
            changes = np.zeros_like(self._sums)
            bounds = RowBounds(*(array[rows] for array in self._bounds))
            _assign(self._X[rows], groups, shifts, bounds, changes)
            return changes

        self._sums += np.sum(map_chunks(relabel, len(self._X), _chunk(self._X)), axis=0)
        return float(moves @ moves)

    def squares(self) -> Array:
        return _squares_to(self._X, self.centroids, self.labels)

    def empty(self) -> Array:
        return np.flatnonzero(self._sums[:, -1] == 0)

    def means(self) -> Array:
        """Each empty cluster in turn starts again at the row that is worst served."""
        means, empty = self._sums[:, :-1] / np.maximum(self._sums[:, -1:], 1), self.empty()
        if len(empty):
            squares = _squares_to(self._X, means, self.labels)
            for cluster in empty:
                means[cluster] = self._X[squares.argmax()]
                _squares_to(self._X, means, np.full_like(self.labels, cluster), squares)
        return means


def _lloyd(X: Array, start: Array, max_iter: int, small_move: float) -> _Run:
    assignment = _Assignment(X, start)
    iterations, converged = 0, False
    while iterations < max_iter and not converged:
        iterations += 1
        move = assignment.move_to(assignment.means())
        converged = move == 0 or (move <= small_move and not len(assignment.empty()))
    inertia = float(assignment.squares().sum())
    return _Run(inertia, assignment.centroids, assignment.labels, iterations, converged)


def closest_centroids(X: Data, centroids: Data) -> Array:
    """The index of each row's closest centroid."""
    X, centroids = inputs.matrix(X), inputs.matrix(centroids, name="centroids")
    inputs.require_shape(centroids, (len(centroids), X.shape[1]), "centroids")
    return _Assignment(X, centroids).labels


@dataclass(eq=False)
class KMeans(Transformer):
    """The best of `n_init` runs. `init` is "k-means++", "random" or the starting centroids.

    A run ends when the centroids' squared moves sum to `tol` of the features' mean variance.

    >>> KMeans(2, random_state=0).fit([[0], [2], [10], [12]]).distortion_
    1.0
    """

    _kind = "clusterer"

    n_clusters: int = 8
    _: KW_ONLY
    init: Data = "k-means++"
    n_init: int = 10
    max_iter: int = 300
    tol: float = 1e-4
    random_state: Seed = None

    def _starts(self, X: Array, clusters: int) -> Iterable[Array]:
        if not isinstance(self.init, str):
            start = inputs.matrix(self.init, name="init")
            inputs.require_shape(start, (clusters, X.shape[1]), "init")
            return [start]
        random = np.random.default_rng(self.random_state)
        runs = range(inputs.count("n_init", self.n_init))
        if inputs.choice("init", self.init, ("k-means++", "random")) == "random":
            return (X[random.choice(len(X), clusters, replace=False)] for _ in runs)
        return (_plus_plus(X, clusters, random) for _ in runs)

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        X = self._training_rows(X)
        clusters = inputs.count("n_clusters", self.n_clusters)
        max_iter = inputs.count("max_iter", self.max_iter)
        if clusters > len(X):
            raise DataError(f"n_clusters is {clusters}, but X has only {len(X)} rows")
        small_move = inputs.number("tol", self.tol) * mean_and_variance(X)[1].mean()
        runs = (_lloyd(X, start, max_iter, small_move) for start in self._starts(X, clusters))
        best = min(runs, key=lambda run: run.inertia)
        self.inertia_, self.cluster_centers_, self.labels_, self.n_iter_, self.converged_ = best
        self.distortion_ = self.inertia_ / len(X)
        found = np.count_nonzero(np.bincount(self.labels_))
        if found < clusters:
            message = f"only {found} of {clusters} clusters hold rows; are there so many distinct?"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif not self.converged_:
            warn_unconverged("KMeans", max_iter, "raise max_iter or tol")
        return self

    def predict(self, X: Data) -> Array:
        return _Assignment(self._rows(X), self.cluster_centers_).labels

    def fit_predict(self, X: Data, y: Data = None) -> Array:
        return self.fit(X).labels_

    def transform(self, X: Data) -> Array:
        """Each row's distance from each centroid."""
        return cdist(self._rows(X), self.cluster_centers_)

    def score(self, X: Data, y: Data = None) -> float:
        """Minus the inertia, m·J."""
        return -float(_Assignment(self._rows(X), self.cluster_centers_).squares().sum())


def elbow_curve(
    X: Data, n_clusters: Iterable[int] = range(1, 11), **params: Any
) -> dict[int, float]:
    """The distortion for each number of clusters. `params` go to `KMeans`."""
    return {k: KMeans(k, **params).fit(X).distortion_ for k in n_clusters}
