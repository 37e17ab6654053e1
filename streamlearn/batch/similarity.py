"""Kernel functions K(a, b), and the feature map x ↦ (K(x, landmark) for each landmark)."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse

from streamlearn.batch import inputs
from streamlearn.batch.estimator import Estimator, Transformer, fitting
from streamlearn.batch.inputs import Data, Matrix, Seed
from streamlearn.batch.moments import mean_and_variance
from streamlearn.batch.threads import chunk_rows, map_chunks
from streamlearn.compiled import Array, kernel
from streamlearn.errors import DataError, UsageError

KERNELS = ("linear", "gaussian", "polynomial", "string", "chi2", "intersection")
_SYNONYMS = {"rbf": "gaussian", "poly": "polynomial"}  # scikit-learn's names


class Similarity:
    """A kernel function whose second argument is fixed: rows ↦ a rows × landmarks matrix."""

    def __call__(self, rows: Array) -> Array:
        raise NotImplementedError


class _Gaussian(Similarity):
    """exp(−‖a − b‖² / 2σ²). The exponent is one product: (a, −‖a‖²/2, 1)·(b, 1, −‖b‖²/2)."""

    def __init__(self, landmarks: Array, sigma: float) -> None:
        self._centre, self._sigma = landmarks.mean(axis=0), sigma  # centring avoids cancellation
        self._columns = np.ascontiguousarray(self._extended(landmarks, -1, -2).T)

    def _extended(self, rows: Array, norm_at: int, one_at: int) -> Array:
        extended = np.empty((len(rows), rows.shape[1] + 2))
        extended[:, :-2] = scaled = (rows - self._centre) / self._sigma
        extended[:, norm_at], extended[:, one_at] = np.vecdot(scaled, scaled) / -2, 1
        return extended

    def __call__(self, rows: Array) -> Array:
        exponents = self._extended(rows, -2, -1) @ self._columns
        return np.exp(exponents, out=exponents)


class _Polynomial(Similarity):
    """(γ a·b + coef0)^degree."""

    def __init__(self, landmarks: Array, gamma: float, coef0: float, degree: int) -> None:
        self._columns = np.ascontiguousarray(gamma * landmarks.T)
        self._coef0, self._degree = coef0, degree

    def __call__(self, rows: Array) -> Array:
        base = rows @ self._columns + self._coef0
        return _bounded(math.prod([base] * (self._degree - 1), start=base))  # faster than **


@kernel
def _compare_histograms(rows: Array, columns: Array, chi_square: bool, sums: Array) -> None:
    for i in range(len(rows)):
        for bin_ in range(len(columns)):
            a, others, out = rows[i, bin_], columns[bin_], sums[i]
            if chi_square:
                for j in range(len(out)):
                    out[j] += (a - others[j]) ** 2 / (a + others[j] + 1e-300)  # 0/0 counts as 0
            elif a > 0:
                for j in range(len(out)):
                    out[j] += min(a, others[j])


class _Histogram(Similarity):
    """Chi-square, exp(−γ Σ(a − b)²/(a + b)); or, without γ, the intersection Σ min(a, b)."""

    def __init__(self, landmarks: Array, gamma: float | None) -> None:
        self._columns, self._gamma = self._counts(landmarks).T.copy(), gamma

    @staticmethod
    def _counts(rows: Array) -> Array:
        if rows.min() < 0:
            raise DataError("the chi2 and intersection kernels need non-negative features")
        return inputs.read_only(rows)

    def __call__(self, rows: Array) -> Array:
        sums = np.zeros((len(rows), self._columns.shape[1]))
        _compare_histograms(self._counts(rows), self._columns, self._gamma is not None, sums)
        return _bounded(sums) if self._gamma is None else np.exp(-self._gamma * sums)


class _Spectrum(Similarity):
    """The cosine between two strings' counts of substrings of a given length."""

    def __init__(self, landmarks: Array, length: int) -> None:
        self._length = length
        pieces = dict.fromkeys(piece for text in landmarks for piece in self._pieces(text))
        self._column_of = {piece: column for column, piece in enumerate(pieces)}
        self._columns = self._unit_vectors(landmarks).T.tocsr()

    def _pieces(self, text: str) -> Counter[str]:
        starts = range(max(len(text) - self._length, 0) + 1)  # a shorter text is its only piece
        return Counter(text[start : start + self._length] for start in starts)

    def _unit_vectors(self, texts: Array) -> Matrix:
        values, columns, starts = [], [], [0]
        for text in texts:
            pieces = self._pieces(text)
            norm = math.hypot(*pieces.values())
            known = [piece for piece in pieces if piece in self._column_of]
            values += [pieces[piece] / norm for piece in known]
            columns += [self._column_of[piece] for piece in known]
            starts.append(len(values))
        parts = np.array(values), np.array(columns, np.int32), np.array(starts, np.int32)
        return scipy.sparse.csr_array(parts, shape=(len(texts), len(self._column_of)))

    def __call__(self, rows: Array) -> Array:
        return (self._unit_vectors(rows) @ self._columns).toarray()


class _Custom(Similarity):
    def __init__(self, landmarks: Array, function: Callable[[Any, Any], Any]) -> None:
        self._landmarks, self._function = landmarks, function

    def __call__(self, rows: Array) -> Array:
        values = inputs.floats(self._function(rows, self._landmarks), "kernel(A, B)")
        inputs.require_shape(values, (len(rows), len(self._landmarks)), "kernel(A, B)")
        return _bounded(values)


def _bounded(values: Array) -> Array:
    if not np.abs(values).max() < np.finfo(np.float32).max:
        raise DataError("the kernel gave NaN or a value above 1e38; normalise the features")
    return values


def _texts(X: Data) -> Array:
    texts = inputs.column(np.asarray(X, object), name="X")
    if not all(isinstance(text, str) for text in texts):
        raise DataError("the string kernel needs one string for each row")
    return texts


@dataclass(eq=False, kw_only=True)
class Kernelized(Estimator):
    """An estimator that compares rows by a kernel function, and takes its settings."""

    kernel: str | Callable[[Any, Any], Any] = "gaussian"
    sigma: float | None = None  # None: σ² is half the features' total variance
    degree: int = 3
    gamma: float | None = None  # 1/2σ² for the Gaussian kernel; for others None means 1
    coef0: float = 1.0
    substring_length: int = 3

    def _kernel_name(self) -> str:
        if callable(self.kernel):
            return "callable"
        name = inputs.choice("kernel", self.kernel, (*KERNELS, *_SYNONYMS))
        return _SYNONYMS.get(name, name)

    def _training_rows(self, X: Data) -> Matrix:
        name = self._kernel_name()
        self._on_text = name == "string"
        if name == "callable":
            cells = np.asarray(X, object) if isinstance(X, list | tuple) else np.asarray(X)
            self._on_text = cells.ndim == 1 and all(isinstance(cell, str) for cell in cells)
        if self._on_text:
            return _texts(X)
        X = super()._training_rows(X)
        if name == "gaussian" and self.gamma is not None:
            if self.sigma is not None:
                raise UsageError("gamma is 1/(2·sigma²) for this kernel; give only one of them")
            self.sigma_ = (2 * inputs.positive("gamma", self.gamma)) ** -0.5
        elif name == "gaussian" and self.sigma is None:
            self.sigma_ = math.sqrt(mean_and_variance(X)[1].sum() / 2) or 1.0
        elif name == "gaussian":
            self.sigma_ = inputs.positive("sigma", self.sigma)
        return X

    def _rows(self, X: Data) -> Matrix:
        self._require_fitted()
        return _texts(X) if self._on_text else super()._rows(X)

    def _similarity_to(self, landmarks: Array) -> Similarity:
        if callable(self.kernel):
            return _Custom(landmarks, self.kernel)
        gamma = 1.0 if self.gamma is None else inputs.positive("gamma", self.gamma)
        match self._kernel_name():
            case "linear":
                return _Polynomial(landmarks, 1.0, 0.0, 1)
            case "gaussian":
                return _Gaussian(landmarks, self.sigma_)
            case "polynomial":
                coef0 = inputs.number("coef0", self.coef0, -math.inf)
                return _Polynomial(landmarks, gamma, coef0, inputs.count("degree", self.degree))
            case "string":
                return _Spectrum(landmarks, inputs.count("substring_length", self.substring_length))
            case name:
                return _Histogram(landmarks, gamma if name == "chi2" else None)


@dataclass(eq=False)
class LandmarkFeatures(Kernelized, Transformer):
    """Each row's similarity to the training rows, or to `n_landmarks` of them drawn at random.

    >>> LandmarkFeatures(sigma=1).fit([[0], [1]]).transform([[0]]).round(3)
    array([[1.   , 0.607]])
    """

    n_landmarks: int | None = None
    random_state: Seed = None

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        X = self._training_rows(X)
        chosen = np.arange(len(X))
        if self.n_landmarks is not None:
            wanted = inputs.count("n_landmarks", self.n_landmarks)
            chosen = np.sort(np.random.default_rng(self.random_state).permutation(chosen)[:wanted])
        self.landmarks_ = X[chosen]
        self._similarity = self._similarity_to(self.landmarks_)
        return self

    def transform(self, X: Data) -> Array:
        X = self._rows(X)
        features = np.empty((len(X), len(self.landmarks_)))

        def fill(rows: slice) -> None:
            features[rows] = self._similarity(X[rows])

        map_chunks(fill, len(X), chunk_rows(len(self.landmarks_), 2**18))
        return features
