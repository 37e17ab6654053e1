"""Dense and sparse rows behind the same three operations, for the kernels of linear models."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from streamlearn.batch.inputs import Matrix, read_only
from streamlearn.compiled import Array, method
from streamlearn.compiled.functions import lane_sum
from streamlearn.compiled.lanes import splat
from streamlearn.compiled.memory import load, prefetch, store

LANES = 8


@method
def dot(self: Any, row: int, weights: Array) -> float:
    """x[row] · weights."""
    raise NotImplementedError


@method
def add_to(self: Any, row: int, factor: float, weights: Array) -> None:
    """weights += factor · x[row]."""
    raise NotImplementedError


@method
def fetch(self: Any, row: int) -> None:
    """Start loading a row that will be needed soon."""
    raise NotImplementedError


class DenseMatrixRows(NamedTuple):
    values: Array
    width: int

    def dot(self, row: int, weights: Array) -> float:
        start, whole = row * self.width, self.width & -LANES
        sums = splat(0, np.float64, LANES)
        for j in range(0, whole, LANES):
            sums += load(self.values, start + j, LANES) * load(weights, j, LANES)
        result = lane_sum(sums)
        for j in range(whole, self.width):
            result += self.values[start + j] * weights[j]
        return result

    def add_to(self, row: int, factor: float, weights: Array) -> None:
        start, whole = row * self.width, self.width & -LANES
        for j in range(0, whole, LANES):
            step = load(self.values, start + j, LANES) * factor
            store(weights, j, load(weights, j, LANES) + step)
        for j in range(whole, self.width):
            weights[j] += factor * self.values[start + j]

    def fetch(self, row: int) -> None:
        for j in range(0, min(self.width + 7, 64), 8):
            prefetch(self.values, row * self.width + j)


class SparseMatrixRows(NamedTuple):
    values: Array
    columns: Array
    starts: Array

    def dot(self, row: int, weights: Array) -> float:
        result = 0.0
        for at in range(self.starts[row], self.starts[row + 1]):
            result += self.values[at] * weights[self.columns[at]]
        return result

    def add_to(self, row: int, factor: float, weights: Array) -> None:
        for at in range(self.starts[row], self.starts[row + 1]):
            weights[self.columns[at]] += factor * self.values[at]

    def fetch(self, row: int) -> None:
        prefetch(self.values, self.starts[row])
        prefetch(self.columns, self.starts[row])


Rows = DenseMatrixRows | SparseMatrixRows


def rows_of(X: Matrix) -> Rows:
    if scipy.sparse.issparse(X):
        columns, starts = read_only(X.indices, np.uint32), read_only(X.indptr, np.int64)
        return SparseMatrixRows(read_only(X.data), columns, starts)
    return DenseMatrixRows(read_only(X).ravel(), X.shape[1])
