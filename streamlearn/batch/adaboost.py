"""AdaBoost: minimises Σ exp(−y·F(x)), F = Σ α·stump(x), one decision stump at a time.

Weights start at 1/N. Each round takes the stump of least weighted error ε, sets
α = ½ ln((1 − ε) / max(ε, 1e-16)), and multiplies each weight by exp(−α·y·stump(x)).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamlearn.batch import inputs
from streamlearn.batch.estimator import Classifier, class_probabilities, fitting
from streamlearn.batch.inputs import Data
from streamlearn.batch.threads import chunk_rows, map_chunks
from streamlearn.compiled import Array, kernel


class Stump(NamedTuple):
    """Votes `sign` where x[feature] > threshold, and the opposite elsewhere."""

    feature: int
    threshold: float
    sign: int
    alpha: float
    error: float


@kernel
def _best_cuts(order: Array, can_cut: Array, signed: Array, edges: Array, cuts: Array) -> None:
    """For each feature, the cut that maximises |Σ w·y·vote|, which is 1 − 2ε."""
    whole = 0.0
    for weight in signed:
        whole += weight
    for feature in range(len(order)):
        best, best_cut, edge = 0.0, 0, whole  # a cut at 0 leaves every row above it
        for cut in range(len(signed)):
            if abs(edge) > abs(best) and can_cut[feature, cut]:
                best, best_cut = edge, cut
            edge -= 2 * signed[order[feature, cut]]
        edges[feature], cuts[feature] = best, best_cut


class _SortedFeatures:
    """Every feature is sorted once; after that, a round is one scan of each."""

    def __init__(self, X: Array) -> None:
        self._columns = X.T.copy()
        self._order = np.empty(self._columns.shape, np.uint32)
        self._can_cut = np.ones(self._columns.shape, bool)  # not between equal values
        self._chunk = chunk_rows(len(X), 2**19)
        map_chunks(self._sort, X.shape[1], self._chunk)

    def _sort(self, features: slice) -> None:
        self._order[features] = order = self._columns[features].argsort(axis=1)
        values = np.take_along_axis(self._columns[features], order, axis=1)
        self._can_cut[features, 1:] = values[:, 1:] > values[:, :-1]

    def best_split(self, signed: Array) -> tuple[int, float, int]:
        width = len(self._order)
        edges, cuts = np.empty(width), np.empty(width, np.int64)

        def scan(part: slice) -> None:
            _best_cuts(self._order[part], self._can_cut[part], signed, edges[part], cuts[part])

        map_chunks(scan, width, self._chunk)
        feature = int(np.abs(edges).argmax())
        cut, threshold = cuts[feature], -math.inf
        if cut:
            below, above = self._columns[feature, self._order[feature, cut - 1 : cut + 1]]
            middle = (below + above) / 2
            threshold = float(middle if middle < above else below)  # neighbouring floats
        return feature, threshold, 1 if edges[feature] >= 0 else -1

    def boost(self, positive: Array, rounds: int) -> list[Stump]:
        y = 2.0 * positive - 1
        weights = np.full(len(y), 1 / len(y))
        stumps = []
        for _ in range(rounds):
            feature, threshold, sign = self.best_split(weights * y)
            wrong = (self._columns[feature] > threshold) != (positive == (sign > 0))
            error = float((weights * wrong).sum())
            alpha = math.log((1 - error) / max(error, 1e-16)) / 2
            stumps.append(Stump(feature, threshold, sign, alpha, error))
            if error == 0 or alpha < 1e-12:  # perfect, or no better than chance: it would repeat
                break
            weights *= math.exp(-alpha) + 2 * math.sinh(alpha) * wrong
            weights /= weights.sum()
        return stumps


@dataclass(eq=False)
class AdaBoost(Classifier):
    """Boosted decision stumps. `stumps_` holds a list of `Stump` for each binary problem.

    >>> AdaBoost(3).fit([[1], [2], [3], [4]], [0, 1, 1, 0]).predict([[0], [2.5], [9]])
    array([0, 1, 0])
    """

    n_estimators: int = 50

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        X = self._training_rows(X)
        problems = self._one_vs_all(y, len(X))
        rounds = inputs.count("n_estimators", self.n_estimators)
        features = _SortedFeatures(X)
        self.stumps_ = [features.boost(positive, rounds) for positive in problems]
        return self

    def _scores(self, X: Data) -> Array:
        X = self._rows(X)

        def votes(rows: slice) -> Array:
            columns = X[rows].T.copy()
            scores = np.zeros((len(self.stumps_), columns.shape[1]))
            for score, stumps in zip(scores, self.stumps_, strict=True):
                for feature, threshold, sign, alpha, _ in stumps:
                    score += sign * alpha * (2.0 * (columns[feature] > threshold) - 1)
            return scores.T

        return np.vstack(map_chunks(votes, len(X), 2**15))

    def predict_proba(self, X: Data) -> Array:
        """σ(2F): the exponential loss is least where F is half the log odds."""
        return class_probabilities(2 * self._scores(X))
