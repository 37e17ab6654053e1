"""Anomaly detection: minimises −Σ ln p(x) for a Gaussian p, and flags rows with p(x) < ε.

Densities and ε are held as logarithms, since a few hundred features make p underflow.
"""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np

from streamlearn.batch import inputs
from streamlearn.batch.estimator import Estimator, fitting
from streamlearn.batch.inputs import Data
from streamlearn.batch.metrics import f1_score
from streamlearn.batch.moments import correlation_axes, mean_and_covariance, mean_and_variance
from streamlearn.batch.threads import chunk_rows, map_chunks
from streamlearn.compiled import Array
from streamlearn.errors import DataError, UsageError

# The least variance, in relative terms, of a direction in which the training rows do not vary.
# Densities stay finite, and a row that leaves such a direction is very improbable.
_FLOOR = 1e-12


def _flags(y: Data, rows: int) -> Array:
    labels = inputs.column(y, rows)
    if not np.isin(labels, (0, 1)).all():
        raise DataError("y must hold 1 for an anomaly and 0 for a normal row")
    return labels == 1


@dataclass(eq=False)
class GaussianAnomalyDetector(Estimator):
    """One Gaussian for each feature, or a `multivariate` one. `predict` gives 1 for an anomaly.

    Until `select_epsilon` is called, ε is `epsilon`, or if that is None the density that flags
    the share `contamination` of the training rows.

    >>> GaussianAnomalyDetector().fit([[1], [2], [3], [2]]).predict([[2], [9]])
    array([0, 1])
    """

    multivariate: bool = False
    _: KW_ONLY
    epsilon: float | None = None
    contamination: float = 0.01

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Rows that y marks as anomalies are left out."""
        X = self._training_rows(X)
        if y is not None:
            X = X[~_flags(y, len(X))]
        if len(X) < 2:
            raise DataError("at least two normal rows are needed")
        if inputs.number("contamination", self.contamination) >= 1:
            raise UsageError(f"contamination must be below 1, not {self.contamination}")
        self._estimate(X)
        if self.epsilon is None:
            self.log_epsilon_ = float(np.quantile(self._log_density(X), self.contamination))
        else:
            self.log_epsilon_ = math.log(inputs.positive("epsilon", self.epsilon))
        return self

    def _estimate(self, X: Array) -> None:
        if self.multivariate:
            self.mean_, self.covariance_ = mean_and_covariance(X)
            self.var_ = self.covariance_.diagonal().copy()
        else:
            self.mean_, self.var_ = mean_and_variance(X)
        floor = (self.var_ <= 0) * _FLOOR * np.maximum(self.mean_**2, 1)
        log_determinant = np.log(self.var_ + floor).sum()
        self._whitening = 1 / np.sqrt(self.var_ + floor)
        if self.multivariate:
            values, axes = correlation_axes(self.covariance_ + np.diag(floor))
            values = np.maximum(values, _FLOOR)
            log_determinant += np.log(values).sum()
            self._whitening = axes / np.sqrt(values)
        self._log_peak = -(X.shape[1] * math.log(2 * math.pi) + log_determinant) / 2

    def _log_density(self, X: Array) -> Array:
        whiten = np.matmul if self._whitening.ndim == 2 else np.multiply

        def part(rows: slice) -> Array:
            z = whiten(X[rows] - self.mean_, self._whitening)
            return self._log_peak - np.einsum("ij,ij->i", z, z) / 2

        return np.concatenate(map_chunks(part, len(X), max(256, chunk_rows(X.shape[1], 2**17))))

    @property
    def epsilon_(self) -> float:
        """ε itself, which underflows to zero where `log_epsilon_` is below −745."""
        return float(np.exp(self.log_epsilon_))

    def score_samples(self, X: Data) -> Array:
        """ln p(x)."""
        return self._log_density(self._rows(X))

    def decision_function(self, X: Data) -> Array:
        """ln ε − ln p(x): positive for anomalies."""
        return -self.score_samples(X) + self.log_epsilon_

    def predict(self, X: Data) -> Array:
        return (self.decision_function(X) > 0).astype(int)

    def score(self, X: Data, y: Data) -> float:
        """F1 of the anomalies."""
        predicted = self.predict(X)
        return f1_score(_flags(y, len(predicted)), predicted)

    def select_epsilon(self, X: Data, y: Data, steps: int | None = None) -> Self:
        """Set ε to the lowest with the best F1, `f1_`, on validation rows.

        Every cut between the rows' densities is tried. With `steps`, the candidates are instead
        that many equal steps from the least density to the greatest.
        """
        densities = self.score_samples(X)
        anomalous = _flags(y, len(densities))
        if anomalous.all() or not anomalous.any():
            raise DataError("y holds only one class; both anomalies and normal rows are needed")
        order = densities.argsort()
        densities = densities[order]
        if steps is None:
            candidates = np.r_[(densities[:-1] + densities[1:]) / 2, densities[-1] + 1]
        else:
            least = np.exp(densities[0] - densities[-1])
            grid = np.linspace(least, 1, inputs.count("steps", steps) + 1)[1:]
            candidates = densities[-1] + np.log(grid)
        flagged = densities.searchsorted(candidates)
        f1 = 2 * np.r_[0, anomalous[order].cumsum()][flagged] / (flagged + anomalous.sum())
        self.log_epsilon_, self.f1_ = float(candidates[f1.argmax()]), float(f1.max())
        return self
