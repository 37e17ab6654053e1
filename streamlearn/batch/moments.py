"""Means, variances and covariances in one pass. A constant column's variance is exactly zero."""

import numpy as np
import scipy.sparse

from streamlearn.batch.inputs import Matrix
from streamlearn.batch.threads import chunk_rows, map_chunks
from streamlearn.compiled import Array

_CACHED = 2**17  # elements in a chunk that stays in the processor's cache


def _origin(X: Array) -> Array:
    """Roughly the median. Measuring from here keeps sums of squares from cancelling."""
    sample = X[:: max(1, len(X) // 64)]
    return np.sort(sample, axis=0)[len(sample) // 2]


def mean_and_covariance(X: Array, y: Array | None = None) -> tuple[Array, Array]:
    """Of X's columns, followed by y if it is given. The covariance is divided by m."""
    blocks = [X] if y is None else [X, y[:, None]]
    origins = [_origin(block) for block in blocks]
    origin = np.concatenate(origins)
    width = len(origin)

    def products(rows: slice) -> Array:
        shifted = np.empty((rows.stop - rows.start, width + 1))
        shifted[:, width] = 1  # so that the product holds the sums too
        for block, centre, start in zip(blocks, origins, (0, X.shape[1]), strict=False):
            np.subtract(block[rows], centre, out=shifted[:, start : start + len(centre)])
        return shifted.T @ shifted

    size = max(chunk_rows(width, _CACHED), 8 * width)
    total = np.sum(map_chunks(products, len(X), size), axis=0) / len(X)
    offset = total[width, :width]
    return origin + offset, total[:width, :width] - np.outer(offset, offset)


def mean_and_variance(X: Matrix) -> tuple[Array, Array]:
    """Of each column. The variance is divided by m."""
    if scipy.sparse.issparse(X):
        return _sparse_moments(X)
    origin = _origin(X)

    def sums(rows: slice) -> list[Array]:
        shifted = X[rows] - origin
        return [np.ones(len(shifted)) @ shifted, np.einsum("ij,ij->j", shifted, shifted)]

    size = max(chunk_rows(X.shape[1], _CACHED), 64)
    offset, square = np.sum(map_chunks(sums, len(X), size), axis=0) / len(X)
    return origin + offset, np.maximum(square - offset**2, 0)


def _sparse_moments(X: Matrix) -> tuple[Array, Array]:
    rows, width = X.shape
    columns = X.indices.astype(np.intp)
    origin = X[:1].toarray()[0]
    shifted = X.data - origin[columns]
    zeros = rows - np.bincount(columns, minlength=width)
    offset = (np.bincount(columns, shifted, width) - zeros * origin) / rows
    square = (np.bincount(columns, shifted**2, width) + zeros * origin**2) / rows
    return origin + offset, np.maximum(square - offset**2, 0)


def correlation_axes(covariance: Array) -> tuple[Array, Array]:
    """Eigenvalues λ of the correlation matrix, and axes A with Aᵀ·covariance·A = diag(λ).

    Unlike the covariance's own eigenvalues these do not depend on the columns' units, so a small
    one always means collinearity. Constant columns are left out: their rows of A are zero.
    """
    varies = covariance.diagonal() > 0
    spread = np.sqrt(covariance.diagonal()[varies])
    values, vectors = np.linalg.eigh(covariance[np.ix_(varies, varies)] / np.outer(spread, spread))
    axes = np.zeros((len(covariance), len(values)))
    axes[varies] = vectors / spread[:, None]
    return values, axes
