"""J(θ) = Σ loss(θ₀ + θ·x, y) / m + l2/(2m) · ‖θ‖², shared by linear and logistic regression.

The intercept θ₀ comes first and is not penalised. Value and gradient take one pass over the rows.
"""

import copy
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse

from streamlearn.batch import inputs
from streamlearn.batch.inputs import Data, Matrix
from streamlearn.batch.moments import correlation_axes, mean_and_covariance, mean_and_variance
from streamlearn.batch.optimizers import Objective
from streamlearn.batch.rows import Rows, add_to, dot, fetch, rows_of
from streamlearn.batch.threads import chunk_rows, map_chunks
from streamlearn.compiled import Array, kernel, method

_BLOCK = 32  # rows whose losses are computed together, so that their latencies overlap
_MOST_WHITENED = 500  # features; with more, the covariance costs more than it saves


@method
def value_and_slope(self: Any, score: float, target: float) -> tuple[float, float]:
    """A row's loss, and its derivative in the score."""
    raise NotImplementedError


@kernel
def _accumulate(
    loss: Any, X: Rows, y: Array, start: int, stop: int, theta: Array, gradient: Array, work: Array
) -> float:
    weights, weight_gradient = theta[1:], gradient[1:]
    value = 0.0
    for first in range(start, stop, _BLOCK):
        size = min(_BLOCK, stop - first)
        for i in range(size):
            work[i] = theta[0] + dot(X, first + i, weights)
        for i in range(size):
            row_value, work[i] = value_and_slope(loss, work[i], y[first + i])
            value += row_value
            gradient[0] += work[i]
        for i in range(size):
            add_to(X, first + i, work[i], weight_gradient)
    return value


@kernel
def _sweep(
    loss: Any, X: Rows, y: Array, l2: float, theta: Array, order: Array, rates: Array, slopes: Array
) -> None:
    # The weights are scale · theta[1:], so that shrinking them all is one multiplication.
    weights, scale, size = theta[1:], 1.0, len(slopes)
    for step in range(len(rates)):
        first = step * size
        count = min(size, len(order) - first)
        for i in range(count):
            fetch(X, order[min(first + i + 4, len(order) - 1)])
            row = order[first + i]
            slopes[i] = value_and_slope(loss, theta[0] + scale * dot(X, row, weights), y[row])[1]
        rate = rates[step] / size
        scale *= 1 - rate * count * l2 / len(order)
        if abs(scale) < 1e-9 or step == len(rates) - 1:
            for j in range(len(weights)):
                weights[j] *= scale
            scale = 1.0
        for i in range(count):
            theta[0] -= rate * slopes[i]
            add_to(X, order[first + i], -rate * slopes[i] / scale, weights)


class LinearCost(Objective):
    loss: ClassVar[Any]  # a NamedTuple with `value_and_slope` and its greatest `curvature`

    def __init__(self, X: Data, y: Data, l2: float = 0.0) -> None:
        self._X = inputs.matrix(X, sparse=True)
        self._rows = rows_of(self._X)
        self.n_rows, self._width = self._X.shape
        self._y = inputs.targets(y, self.n_rows)
        self._l2 = inputs.number("l2", l2)
        self._basis: Matrix = None

    def with_targets(self, y: Data) -> Self:
        """The same rows with other targets, sharing the work that depends on the rows alone."""
        self.basis(self._width + 1)
        other = copy.copy(self)
        other._y = inputs.targets(y, self.n_rows)
        return other

    def __call__(self, theta: Data) -> tuple[float, Array]:
        theta = inputs.read_only(theta)
        inputs.require_shape(theta, (self._width + 1,), "theta, which starts with the intercept,")

        def part(rows: slice) -> tuple[float, Array]:
            gradient, work = np.zeros(len(theta)), np.empty(_BLOCK)
            data = self.loss, self._rows, self._y
            return _accumulate(*data, rows.start, rows.stop, theta, gradient, work), gradient

        # Each chunk has a gradient of its own, which must be small beside the chunk.
        size = chunk_rows(self._X.size / self.n_rows + 8, max(2**21, 4 * self._width))
        (value, gradient), *others = map_chunks(part, self.n_rows, size)
        for other_value, other_gradient in others:
            value += other_value
            gradient += other_gradient
        weights = theta[1:]
        gradient[1:] += self._l2 * weights
        return (value + self._l2 / 2 * (weights @ weights)) / self.n_rows, gradient / self.n_rows

    def sweep(self, theta: Array, order: Array, batch_size: int, rates: Array) -> None:
        _sweep(self.loss, self._rows, self._y, self._l2, theta, order, rates, np.empty(batch_size))

    def basis(self, size: int) -> Matrix:
        """Centre and whiten the features; only scale them if they are sparse or many."""
        if self._basis is None:
            few = self._width <= min(_MOST_WHITENED, self.n_rows)
            whiten = few and not scipy.sparse.issparse(self._X)
            ridge = self._l2 / self.n_rows / self.loss.curvature
            basis = _whitening(self._X, ridge) if whiten else _scaling(self._X, ridge)
            self._basis = basis / np.sqrt(self.loss.curvature)
        return self._basis


def _whitening(X: Array, ridge: float) -> Array:
    mean, covariance = mean_and_covariance(X)
    values, axes = correlation_axes(covariance + np.diag(ridge * (covariance.diagonal() > 0)))
    axes /= np.sqrt(np.where(values > 1e-13, values, 1))  # stretching a flat axis magnifies noise
    return np.block([[np.ones(1), -mean @ axes], [np.zeros((len(mean), 1)), axes]])


def _scaling(X: Matrix, ridge: float) -> Matrix:
    """Constant columns get no direction, so a hashed matrix costs only the columns it uses."""
    mean, variance = mean_and_variance(X)
    used = np.flatnonzero(variance)
    scale = 1 / np.sqrt(variance[used] + ridge)
    directions = np.arange(1, len(used) + 1)
    values = np.r_[1.0, -mean[used] * scale, scale]
    places = np.r_[0, np.zeros_like(used), used + 1], np.r_[0, directions, directions]
    return scipy.sparse.csc_array((values, places), shape=(len(mean) + 1, len(used) + 1))
