"""Linear regression: minimises J(θ) = Σ(θ₀ + θ·x − y)² / 2m + l2/(2m) · ‖θ‖²."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamlearn.batch import inputs
from streamlearn.batch.estimator import Regressor, fitting
from streamlearn.batch.inputs import Data
from streamlearn.batch.linear_cost import LinearCost
from streamlearn.batch.moments import correlation_axes, mean_and_covariance, mean_and_variance
from streamlearn.batch.optimizers import SOLVERS, Optimized, Solution
from streamlearn.compiled import Array


class HalfSquaredError(NamedTuple):
    curvature: float = 1.0

    def value_and_slope(self, score: float, target: float) -> tuple[float, float]:
        return (score - target) ** 2 / 2, score - target


class LinearRegressionCost(LinearCost):
    """J and its gradient, for θ = (intercept, weights...)."""

    loss = HalfSquaredError()

    def __init__(self, X: Data, y: Data, l2: float = 0.0) -> None:
        super().__init__(X, y, l2)
        self.unit = float(np.sqrt(mean_and_variance(self._y[:, None])[1][0])) or 1.0


def _normal_equation(X: Array, y: Array, l2: float) -> Array:
    """Solve (XᵀX + l2·I)θ = Xᵀy on centred columns, which spares the intercept."""
    rows, width = X.shape
    if width >= rows:
        return _by_singular_values(X, y, l2)
    mean, covariance = mean_and_covariance(X, y)
    values, axes = correlation_axes(covariance[:-1, :-1] + l2 / rows * np.eye(width))
    if values.min(initial=1) < 1e-7:  # forming XᵀX has lost half of the digits
        return _by_singular_values(X, y, l2)
    weights = axes @ (covariance[-1, :-1] @ axes / values)
    return np.r_[mean[-1] - mean[:-1] @ weights, weights]


def _by_singular_values(X: Array, y: Array, l2: float) -> Array:
    """The same by pseudo-inverse. Of equally good θ, the smallest in standardised units."""
    mean, variance = mean_and_variance(X)
    # Standardising lets rank be judged whatever the units; a penalty depends on them, though.
    scale = np.ones(len(mean)) if l2 else np.sqrt(np.where(variance > 0, variance, 1))
    left, values, right = np.linalg.svd((X - mean) / scale, full_matrices=False)
    magnitude = np.sqrt(len(X) * ((variance + mean**2) / scale**2)[variance > 0].sum())
    kept = values > 16 * np.finfo(float).eps * magnitude  # above the rounding error in X itself
    gains = values[kept] / (values[kept] ** 2 + l2)
    weights = (gains * ((y - y.mean()) @ left)[kept]) @ right[kept] / scale
    return np.r_[y.mean() - mean @ weights, weights]


@dataclass(eq=False)
class LinearRegression(Optimized, Regressor):
    """Least squares with an L2 penalty. `solver` is "normal" or any solver of `minimize`.

    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]]).round(6)
    array([21.])
    """

    l2: float = 0.0
    solver: str = "normal"

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        X = self._training_rows(X)
        y = inputs.targets(y, len(X))
        l2 = inputs.number("l2", self.l2)
        if inputs.choice("solver", self.solver, ("normal", *SOLVERS)) == "normal":
            theta = _normal_equation(X, y, l2)
            residuals = X @ theta[1:] + theta[0] - y
            cost = (residuals @ residuals + l2 * theta[1:] @ theta[1:]) / (2 * len(X))
            solution = Solution(theta, np.array([y @ y / (2 * len(X)), cost]), True)
        else:
            start = np.zeros(X.shape[1] + 1)
            solution = self._minimize(LinearRegressionCost(X, y, l2), start, self.solver)
        self._record(solution)
        self.intercept_, self.coef_ = float(solution.theta[0]), solution.theta[1:]
        return self

    def predict(self, X: Data) -> Array:
        return self._rows(X) @ self.coef_ + self.intercept_
