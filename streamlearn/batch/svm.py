"""The support vector machine: minimises ‖w‖²/2 + C Σ max(0, 1 − y(w·φ(x) + b)), for y = ±1.

The kernel is K(a, b) = φ(a)·φ(b). More than two classes are learned one against all.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from streamlearn.batch import inputs, smo
from streamlearn.batch.estimator import Classifier, fitting
from streamlearn.batch.inputs import Data, Seed
from streamlearn.batch.linear_svm import Hyperplane, fit_hyperplanes
from streamlearn.batch.problems import warn_unconverged
from streamlearn.batch.similarity import Kernelized
from streamlearn.batch.threads import chunk_rows, map_chunks, serial_blas
from streamlearn.compiled import Array


@dataclass(eq=False)
class _Penalty:
    C: float = 1.0  # declared apart so that it comes before `kernel`


@dataclass(eq=False)
class SVM(Kernelized, _Penalty, Classifier):
    """`kernel` is one of `KERNELS`, or a function of two sets of rows that gives their matrix.

    The linear kernel also takes sparse rows. `cache_size` is in megabytes.

    >>> SVM(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]).predict([[0.9, 0.1]])
    array([1])
    """

    kernel: str | Callable[[Any, Any], Any] = "gaussian"
    _: KW_ONLY
    tol: float = 1e-3
    max_iter: int = 1000
    cache_size: float = 200.0
    random_state: Seed = None

    def _takes_sparse(self) -> bool:
        return self.kernel == "linear"

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        X = self._training_rows(X)
        signs = 2.0 * self._one_vs_all(y, X.shape[0]) - 1
        C, tol = inputs.positive("C", self.C), inputs.positive("tol", self.tol)
        max_iter = inputs.count("max_iter", self.max_iter)
        results: Sequence[Hyperplane | smo.Expansion]
        with serial_blas():
            if self.kernel == "linear":
                random = np.random.default_rng(self.random_state)
                results = fit_hyperplanes(X, signs, C, tol, max_iter, random)
                self.coef_ = np.array([result.weights for result in results])
            else:
                solver = self._solver(X)
                results = [solver.solve(problem, C, tol, max_iter) for problem in signs]
                self._keep_support(X, np.array([result.beta for result in results]))
        self.intercept_ = np.array([result.intercept for result in results])
        self.n_iter_ = max(result.iterations for result in results)
        self.converged_ = all(result.converged for result in results)
        if not self.converged_:
            warn_unconverged("SVM", max_iter, "normalise the features, lower C or raise max_iter")
        return self

    def _solver(self, X: Array) -> smo.Solver:
        similarity = self._similarity_to(X)
        blocks = [X[start : start + 64] for start in range(0, len(X), 64)]
        diagonal = np.concatenate([self._similarity_to(rows)(rows).diagonal() for rows in blocks])
        megabytes = inputs.positive("cache_size", self.cache_size)
        return smo.Solver(lambda row: similarity(X[row : row + 1])[0], diagonal, megabytes)

    def _keep_support(self, X: Array, betas: Array) -> None:
        self.support_ = np.flatnonzero(betas.any(axis=0))
        self.support_vectors_, self.dual_coef_ = X[self.support_], betas[:, self.support_]
        self._similarity = self._similarity_to(self.support_vectors_)

    def _scores(self, X: Data) -> Array:
        X = self._rows(X)
        if hasattr(self, "coef_"):
            return X @ self.coef_.T + self.intercept_
        size = chunk_rows(len(self.support_), 2**18)
        parts = map_chunks(lambda rows: self._similarity(X[rows]) @ self.dual_coef_.T, len(X), size)
        return np.vstack(parts) + self.intercept_
