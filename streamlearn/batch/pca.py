"""Principal components: the k orthonormal directions U that minimise Σ‖x − μ − UUᵀ(x − μ)‖²."""

import numbers
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamlearn.batch import inputs
from streamlearn.batch.estimator import Transformer, fitting
from streamlearn.batch.inputs import Data
from streamlearn.batch.moments import mean_and_covariance, mean_and_variance
from streamlearn.batch.threads import chunk_rows, map_chunks
from streamlearn.compiled import Array
from streamlearn.errors import DataError, UsageError


def _spectrum(X: Array) -> tuple[Array, Array, Array]:
    """The mean, the variances (over m) in falling order, and their directions as rows."""
    if len(X) < X.shape[1]:
        mean, _ = mean_and_variance(X)
        _, singular, directions = np.linalg.svd(X - mean, full_matrices=False)
        return mean, singular**2 / len(X), directions
    mean, covariance = mean_and_covariance(X)
    variances, vectors = np.linalg.eigh(covariance)
    return mean, np.maximum(variances[::-1], 0), vectors.T[::-1]


@dataclass(eq=False)
class PCA(Transformer):
    """`n_components` is a count, a share of the variance to keep such as 0.99, or None for all.

    >>> PCA(0.99).fit([[0, 0], [1, 1], [2, 2.1]]).n_components_
    1
    """

    n_components: int | float | None = None

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        X = self._training_rows(X)
        if len(X) < 2:
            raise DataError("X has one row, and PCA needs at least two")
        self.mean_, variances, directions = _spectrum(X)
        shares = variances / (variances.sum() or 1)
        self.n_components_ = kept = self._count(shares)
        directions = directions[:kept]
        largest = directions[np.arange(kept), np.abs(directions).argmax(axis=1)]
        self.components_ = directions * np.sign(largest)[:, None]  # signs are otherwise arbitrary
        self.explained_variance_ = variances[:kept] * len(X) / (len(X) - 1)
        self.explained_variance_ratio_ = shares[:kept]
        return self

    def _count(self, shares: Array) -> int:
        wanted = self.n_components
        if wanted is None:
            return len(shares)
        if isinstance(wanted, numbers.Integral):
            if 1 <= wanted <= len(shares):
                return int(wanted)
        elif isinstance(wanted, float | np.floating) and 0 < wanted <= 1:
            kept = shares.cumsum()
            return int(kept.searchsorted(wanted * kept[-1] - 1e-14)) + 1
        raise UsageError(
            f"n_components must be a count from 1 to {len(shares)} or a share of the variance "
            f"between 0 and 1, not {wanted!r}"
        )

    def transform(self, X: Data) -> Array:
        """Project: z = Uᵀ(x − μ)."""
        X = self._rows(X)
        Z = np.empty((len(X), self.n_components_))
        map_chunks(
            lambda rows: np.matmul(X[rows] - self.mean_, self.components_.T, out=Z[rows]),
            len(X),
            max(256, chunk_rows(X.shape[1], 2**17)),
        )
        return Z

    def inverse_transform(self, Z: Data) -> Array:
        """Reconstruct: x ≈ μ + Uz."""
        self._require_fitted()
        Z = inputs.matrix(Z, name="Z")
        inputs.require_shape(Z, (len(Z), self.n_components_), "Z")
        return Z @ self.components_ + self.mean_
