"""A network of sigmoid layers: minimises J = Σ −y ln h − (1 − y) ln(1 − h) / m + l2/(2m) · Σ‖W‖².

The first sum is over rows and output units. Biases are not penalised.
"""

import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from streamlearn.batch import inputs
from streamlearn.batch.estimator import Classifier, class_probabilities, fitting
from streamlearn.batch.inputs import Data, Seed
from streamlearn.batch.optimizers import Objective, Optimized
from streamlearn.batch.threads import chunk_rows, map_chunks
from streamlearn.compiled import Array
from streamlearn.errors import DataError

Layer = tuple[Array, Array]  # weights (inputs × units) and biases


def _sigmoid(z: Array) -> Array:
    """In place, as (1 + tanh(z/2)) / 2, which NumPy vectorises and which cannot overflow."""
    z *= 0.5
    np.tanh(z, out=z)
    z += 1
    z *= 0.5
    return z


def _forward(layers: Sequence[Layer], X: Array) -> tuple[list[Array], Array]:
    """Each layer's input, and the output units' log odds."""
    activations = [X]
    for weights, biases in layers[:-1]:
        z = activations[-1] @ weights
        z += biases
        activations.append(_sigmoid(z))
    weights, biases = layers[-1]
    return activations, activations[-1] @ weights + biases


class NeuralNetworkCost(Objective):
    """J and its gradient by backpropagation. Y has a 0/1 column for each output unit.

    θ holds, layer after layer, the biases and then the weights row by row.
    """

    def __init__(
        self,
        X: Data,
        Y: Data,
        hidden_layer_sizes: int | Sequence[int],
        l2: float = 0.0,
        dtype: str = "float64",
    ) -> None:
        inputs.choice("dtype", dtype, ("float32", "float64"))
        self._X = inputs.matrix(X).astype(dtype, copy=False)
        self._Y = inputs.matrix(np.c_[np.asarray(Y)], name="Y").astype(dtype)
        self.n_rows = inputs.row_count(self._X, self._Y)
        self._l2 = inputs.number("l2", l2)
        hidden = [inputs.count("a layer's size", n) for n in np.ravel(hidden_layer_sizes).tolist()]
        self._shapes = list(itertools.pairwise([self._X.shape[1], *hidden, self._Y.shape[1]]))
        self._size = sum((before + 1) * units for before, units in self._shapes)
        if dtype == "float32":
            self.resolution = 1e-3

    def layers(self, theta: Array) -> list[Layer]:
        """θ as views of each layer's weights and biases."""
        inputs.require_shape(theta, (self._size,), "theta")
        layers, start = [], 0
        for before, units in self._shapes:
            block = theta[start : start + (before + 1) * units].reshape(before + 1, units)
            layers.append((block[1:], block[0]))
            start += block.size
        return layers

    def random_start(self, random_state: Seed = None) -> Array:
        """Uniform in ±√(6 / (inputs + units)), which breaks the symmetry between units."""
        random = np.random.default_rng(random_state)
        limits = [(np.sqrt(6 / (n + units)), (n + 1) * units) for n, units in self._shapes]
        return np.concatenate([random.uniform(-limit, limit, size) for limit, size in limits])

    def _backpropagate(self, layers: list[Layer], rows: slice | Array) -> tuple[float, Array]:
        """The loss and its gradient, summed over some rows."""
        Y = self._Y[rows]
        activations, z = _forward(layers, self._X[rows])
        losses = np.maximum(z, 0) - Y * z + np.log(1 + np.exp(-np.abs(z)))
        delta = _sigmoid(z) - Y
        gradient, ones = np.empty(self._size, Y.dtype), np.ones(len(Y), Y.dtype)
        for depth, (for_weights, for_biases) in reversed(list(enumerate(self.layers(gradient)))):
            a = activations[depth]
            np.matmul(a.T, delta, out=for_weights)
            np.matmul(ones, delta, out=for_biases)
            if depth:
                delta = delta @ layers[depth][0].T  # δ ← δWᵀ · a(1 − a)
                delta *= a
                delta *= np.subtract(1, a, out=a)
        return float(losses.sum(dtype=np.float64)), gradient

    def _penalty(self, theta: Array) -> tuple[float, Array]:
        weights = theta.copy()
        for _, biases in self.layers(weights):
            biases[:] = 0
        strength = self._l2 / self.n_rows
        return strength / 2 * float(weights @ weights), strength * weights

    def __call__(self, theta: Data) -> tuple[float, Array]:
        theta = inputs.floats(theta, "theta")
        layers = self.layers(theta.astype(self._X.dtype))
        size = max(512, chunk_rows(self._size, 2**24))
        parts = map_chunks(lambda rows: self._backpropagate(layers, rows), self.n_rows, size)
        value, gradient = self._penalty(theta)
        for part_value, part_gradient in parts:
            value += part_value / self.n_rows
            gradient += part_gradient / self.n_rows
        return value, gradient

    def batch_gradient(self, theta: Array, rows: Array) -> Array:
        _, gradient = self._backpropagate(self.layers(theta.astype(self._X.dtype)), rows)
        return gradient / len(rows) + self._penalty(theta)[1]


@dataclass(eq=False)
class NeuralNetwork(Optimized, Classifier):
    """A classifier with one output unit for two classes, and else one for each class.

    y holds labels, or rows of 0 and 1 (one-hot, or several labels a row); `predict` answers in
    the same form. Training computes in `dtype`. Features should be of a size near one.
    """

    hidden_layer_sizes: int | Sequence[int] = (25,)
    l2: float = 0.1
    solver: str = "lbfgs"
    _: KW_ONLY
    tol: float | None = 1e-4
    learning_rate: float = 0.5
    dtype: str = "float32"

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        X = self._training_rows(X)
        self._indicators = np.ndim(y) == 2 and np.shape(y)[1] > 1
        Y = self._indicator_columns(y) if self._indicators else self._one_vs_all(y, len(X)).T
        self._exclusive = not self._indicators or bool((Y.sum(axis=1) == 1).all())
        cost = NeuralNetworkCost(X, Y, self.hidden_layer_sizes, self.l2, self.dtype)
        solution = self._minimize(cost, cost.random_start(self.random_state), self.solver)
        self._record(solution)
        self.coefs_, self.intercepts_ = map(list, zip(*cost.layers(solution.theta), strict=True))
        return self

    def _indicator_columns(self, y: Data) -> Array:
        Y = inputs.matrix(y, name="y")
        if not np.isin(Y, (0, 1)).all():
            raise DataError("a y of several columns must hold only 0 and 1")
        if (Y[0] == Y).all():
            raise DataError("y holds only one class; at least two are needed")
        self.classes_ = np.arange(Y.shape[1])
        return Y

    def _scores(self, X: Data) -> Array:
        X = self._rows(X)
        layers = list(zip(self.coefs_, self.intercepts_, strict=True))
        return np.vstack(map_chunks(lambda rows: _forward(layers, X[rows])[1], len(X), 2048))

    def predict_proba(self, X: Data) -> Array:
        """A column for each of `classes_`. Rows sum to one, unless they can have several labels."""
        scores = self._scores(X)
        return class_probabilities(scores) if self._exclusive else expit(scores)

    def predict(self, X: Data) -> Array:
        self._require_fitted()
        if not self._indicators:
            return super().predict(X)
        scores = self._scores(X)
        chosen = scores.argmax(axis=1)[:, None] == self.classes_ if self._exclusive else scores > 0
        return chosen.astype(int)
