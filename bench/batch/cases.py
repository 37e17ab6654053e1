"""Each case gives both libraries the same seeded problem, and one measure of their results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    linear_model,
    mixture,
    neural_network,
    preprocessing,
    svm,
)

from streamlearn import batch
from streamlearn.compiled import Array


class Contest(NamedTuple):
    width: int
    ours: Callable[[], Any]
    peer: Callable[[], Any] | None
    measure: str  # lower is better
    value: Callable[[Any], float]
    slack: float  # by how much of the peer's value ours may exceed it and still count as equal


class Case(NamedTuple):
    build: Callable[[int], Contest]
    small: int
    large: int


def _features(rows: int, width: int) -> Array:
    """Mildly correlated columns of about unit variance."""
    random = np.random.default_rng(0)
    mixing = np.eye(width) + random.normal(0, 0.4 / width**0.5, (width, width))
    return random.standard_normal((rows, width)) @ mixing


def _signal(X: Any) -> Array:
    signal = X @ np.random.default_rng(1).normal(size=X.shape[1])
    return (signal - signal.mean()) / signal.std()


def _linear_labels(X: Any) -> Array:
    return (2 * _signal(X) + np.random.default_rng(2).logistic(size=X.shape[0]) > 0.5).astype(int)


def _curved_labels(X: Array) -> Array:
    score = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] ** 2 - 1 + _signal(X)
    return (score + np.random.default_rng(2).normal(0, 0.3, len(X)) > 0).astype(int)


def _fits(ours: Any, peer: Any, X: Any, y: Any = None) -> tuple[int, Any, Any]:
    return X.shape[1], lambda: ours.fit(X, y), lambda: peer.fit(X, y)


def _least_squares(rows: int, l2: float, peer: Any) -> Contest:
    X = _features(rows, 50)
    y = _signal(X) + np.random.default_rng(2).normal(size=rows)

    def cost(model: Any) -> float:
        return (np.sum((model.predict(X) - y) ** 2) + l2 * np.sum(model.coef_**2)) / (2 * rows)

    return Contest(*_fits(batch.LinearRegression(l2), peer, X, y), "cost", cost, 1e-9)


def linear(rows: int) -> Contest:
    return _least_squares(rows, 0, linear_model.LinearRegression())


def ridge(rows: int) -> Contest:
    return _least_squares(rows, 1, linear_model.Ridge(1))


def _log_loss(X: Any, ours: Any, peer: Any, slack: float) -> Contest:
    y = _linear_labels(X)

    def cost(model: Any) -> float:
        losses = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X))
        return (losses.sum() + np.sum(model.coef_**2) / 2) / len(y)

    return Contest(*_fits(ours, peer, X, y), "cost", cost, slack)


def logistic(rows: int) -> Contest:
    peer = linear_model.LogisticRegression(max_iter=1000)
    return _log_loss(_features(rows, 50), batch.LogisticRegression(tol=1e-4), peer, 1e-6)


def logistic_sparse(rows: int) -> Contest:
    """Twenty hashed fields whose values follow a power law."""
    values = (10_000 ** np.random.default_rng(0).random((rows, 20))).astype(np.int64)
    columns = ((values * 20 + np.arange(20)) * 2654435761 >> 8) % 2**18
    parts = np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, 20)
    X = scipy.sparse.csr_matrix(parts, shape=(rows, 2**18))
    X.sum_duplicates()
    peer = linear_model.LogisticRegression(max_iter=1000)
    return _log_loss(X, batch.LogisticRegression(tol=1e-4), peer, 1e-4)


def logistic_sgd(rows: int) -> Contest:
    """Five shuffled passes each."""
    ours = batch.LogisticRegression(solver="sgd", max_iter=5, tol=0, random_state=0)
    peer = linear_model.SGDClassifier(
        "log_loss", alpha=1 / rows, learning_rate="invscaling", eta0=0.1, max_iter=5, tol=None
    )
    return _log_loss(_features(rows, 50), ours, peer.set_params(random_state=0), 1e-2)


def linear_svm(rows: int) -> Contest:
    X, C = _features(rows, 20), 0.01
    y = _linear_labels(X)

    def cost(model: Any) -> float:
        hinge = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X))
        return (np.sum(model.coef_**2) / 2 + C * hinge.sum()) / rows

    ours = batch.SVM(C, "linear", random_state=0)
    peer = svm.LinearSVC(C=C, loss="hinge", tol=0.1, random_state=0)  # LIBLINEAR's own tolerance
    return Contest(*_fits(ours, peer, X, y), "cost", cost, 1e-3)


def _held_out(rows: int, ours: Any, peer: Any, slack: float) -> Contest:
    X = _features(rows + 5000, 20)
    y = _curved_labels(X)
    fits = _fits(ours, peer, X[:rows], y[:rows])
    return Contest(*fits, "test error", lambda model: 1 - model.score(X[rows:], y[rows:]), slack)


def kernel_svm(rows: int) -> Contest:
    return _held_out(rows, batch.SVM(sigma=10**0.5), svm.SVC(gamma=1 / 20), 0.01)


def network(rows: int) -> Contest:
    """L-BFGS for both. Ours takes twice the iterations, so as to be at least as accurate."""
    ours = batch.NeuralNetwork(50, l2=1, max_iter=200, tol=0, random_state=0)
    peer = neural_network.MLPClassifier(
        (50,), "logistic", solver="lbfgs", alpha=1, max_iter=100, random_state=0
    )
    return _held_out(rows, ours, peer, 0.05)


def adaboost(rows: int) -> Contest:
    return _held_out(rows, batch.AdaBoost(50), ensemble.AdaBoostClassifier(random_state=0), 0.05)


def kmeans(rows: int) -> Contest:
    """Three k-means++ starts each, on clusters that overlap."""
    random = np.random.default_rng(1)
    X = _features(rows, 20) + random.normal(size=(16, 20))[random.integers(16, size=rows)]
    ours, peer = (kind(16, n_init=3, random_state=0) for kind in (batch.KMeans, cluster.KMeans))
    return Contest(*_fits(ours, peer, X), "distortion", lambda model: -model.score(X) / rows, 1e-2)


def pca(rows: int) -> Contest:
    X = _features(rows, 50)

    def lost(model: Any) -> float:
        return 1 - model.transform(X).var(axis=0).sum() / X.var(axis=0).sum()

    return Contest(*_fits(batch.PCA(10), decomposition.PCA(10), X), "variance lost", lost, 1e-9)


def anomaly(rows: int) -> Contest:
    X = _features(rows, 20)
    peer = mixture.GaussianMixture(1, init_params="random_from_data", random_state=0)
    fits = _fits(batch.GaussianAnomalyDetector(multivariate=True), peer, X)
    return Contest(*fits, "-ln p", lambda model: -model.score_samples(X).mean(), 1e-6)


def _transforms(ours: Any, peer: Any, X: Array) -> Contest:
    runs = (lambda: ours.fit_transform(X)), (lambda: peer.fit_transform(X))
    return Contest(X.shape[1], *runs, "mean size", lambda Z: np.abs(Z).mean(), 1e-2)


def normalizer(rows: int) -> Contest:
    return _transforms(batch.MeanNormalizer(), preprocessing.StandardScaler(), _features(rows, 20))


def polynomial(rows: int) -> Contest:
    peer = preprocessing.PolynomialFeatures(3)
    return _transforms(batch.PolynomialFeatures(3), peer, _features(rows, 5))


def binner(rows: int) -> Contest:
    peer = preprocessing.KBinsDiscretizer(encode="ordinal", random_state=0)
    return _transforms(batch.Binner(), peer, _features(rows, 10))


def recommender(rows: int) -> Contest:
    """Ratings of rank 5 with noise 0.3. scikit-learn cannot factorise a matrix with gaps."""
    random, users, items = np.random.default_rng(0), rows // 50, max(rows // 200, 20)
    pairs = random.integers((users, items), size=(rows + 5000, 2))
    U, V = random.normal(size=(users, 5)), random.normal(size=(items, 5))
    y = np.vecdot(U[pairs[:, 0]], V[pairs[:, 1]]) + random.normal(3, 0.3, len(pairs))
    ours = batch.CollaborativeFilter(6, random_state=0)

    def error(model: Any) -> float:
        return np.sqrt(np.mean((model.predict(pairs[rows:]) - y[rows:]) ** 2))

    return Contest(items, lambda: ours.fit(pairs[:rows], y[:rows]), None, "test RMSE", error, 0)


CASES = {
    "linear": Case(linear, 2000, 10**6),
    "ridge": Case(ridge, 2000, 10**6),
    "logistic": Case(logistic, 2000, 10**6),
    "logistic-sparse": Case(logistic_sparse, 2000, 10**6),
    "logistic-sgd": Case(logistic_sgd, 2000, 10**6),
    "linear-svm": Case(linear_svm, 2000, 10**6),
    "kernel-svm": Case(kernel_svm, 1000, 20_000),
    "network": Case(network, 2000, 100_000),
    "adaboost": Case(adaboost, 2000, 100_000),
    "kmeans": Case(kmeans, 2000, 10**6),
    "pca": Case(pca, 2000, 10**6),
    "anomaly": Case(anomaly, 2000, 10**6),
    "normalizer": Case(normalizer, 2000, 10**6),
    "polynomial": Case(polynomial, 2000, 10**6),
    "binner": Case(binner, 2000, 10**6),
    "recommender": Case(recommender, 10_000, 10**6),
}
