"""Logistic regression: minimises J(θ) = Σ −y ln h − (1 − y) ln(1 − h) / m + l2/(2m) · ‖θ‖².

h = σ(θ₀ + θ·x). More than two classes are learned one against all.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamlearn.batch.estimator import Classifier, class_probabilities, fitting
from streamlearn.batch.inputs import Data
from streamlearn.batch.linear_cost import LinearCost
from streamlearn.batch.optimizers import Optimized
from streamlearn.compiled import Array
from streamlearn.errors import DataError


class BinaryCrossEntropy(NamedTuple):
    curvature: float = 0.25

    def value_and_slope(self, score: float, target: float) -> tuple[float, float]:
        small = math.exp(-abs(score))  # cannot overflow
        probability = 0.5 + math.copysign(1 / (1 + small) - 0.5, score)
        return max(score, 0.0) - target * score + math.log(1 + small), probability - target


class LogisticRegressionCost(LinearCost):
    """J and its gradient, for θ = (intercept, weights...) and y of 0 and 1."""

    loss = BinaryCrossEntropy()

    def __init__(self, X: Data, y: Data, l2: float = 0.0) -> None:
        super().__init__(X, y, l2)
        if self._y.min() < 0 or self._y.max() > 1:
            raise DataError("y must lie between 0 and 1")


@dataclass(eq=False)
class LogisticRegression(Optimized, Classifier):
    """For dense or sparse rows. `l2` is scikit-learn's 1/C; `solver` is any of `minimize`.

    >>> model = LogisticRegression().fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"])
    >>> model.predict([[6]]).tolist()
    ['yes']
    """

    l2: float = 1.0
    solver: str = "lbfgs"

    def _takes_sparse(self) -> bool:
        return True

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        X = self._training_rows(X)
        problems = self._one_vs_all(y, X.shape[0])
        cost, start = LogisticRegressionCost(X, problems[0], self.l2), np.zeros(X.shape[1] + 1)
        solutions = [self._minimize(cost.with_targets(p), start, self.solver) for p in problems]
        self._record(*solutions)
        thetas = np.array([solution.theta for solution in solutions])
        self.intercept_, self.coef_ = thetas[:, 0], thetas[:, 1:]
        return self

    def _scores(self, X: Data) -> Array:
        return self._rows(X) @ self.coef_.T + self.intercept_

    def predict_proba(self, X: Data) -> Array:
        """A column for each of `classes_`."""
        return class_probabilities(self._scores(X))
