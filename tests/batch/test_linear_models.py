import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.feature_extraction import FeatureHasher
from sklearn.multiclass import OneVsRestClassifier

from streamlearn import batch
from tests.batch.samples import classification, regression

TOLERANCE = {"gd": 2e-3, "minibatch": 5e-2, "sgd": 5e-2}


def peer(l2):
    return linear_model.LogisticRegression(C=1 / l2, solver="newton-cg", tol=1e-10)


@pytest.mark.parametrize("l2", [0, 30])
@pytest.mark.parametrize("solver", ["normal", *batch.SOLVERS])
def test_linear_regression_agrees_with_ridge(solver, l2):
    X, y = regression()
    model = batch.LinearRegression(l2, solver, learning_rate=0.05, random_state=0).fit(X, y)
    ridge = linear_model.Ridge(l2).fit(X, y)
    theta = [ridge.intercept_, *ridge.coef_]
    assert_allclose([model.intercept_, *model.coef_], theta, atol=TOLERANCE.get(solver, 1e-5))
    cost = (np.sum((model.predict(X) - y) ** 2) + l2 * model.coef_ @ model.coef_) / (2 * len(y))
    assert model.cost_history_[-1] == pytest.approx(cost)


@pytest.mark.parametrize("solver", ["normal", "lbfgs", "cg"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_and_offsets_do_not_matter(solver, unit):
    X, y = regression()
    moved = X * [1e-8, 1, 1e8, 1, 1] + [0, 1e7, 0, 0, 0]
    model = batch.LinearRegression(solver=solver).fit(moved, y * unit)
    expected = linear_model.LinearRegression().fit(X, y).predict(X)
    assert_allclose(model.predict(moved) / unit, expected, atol=1e-5)


@pytest.mark.parametrize("solver", ["normal", "lbfgs"])
def test_singular_columns_share_their_weight(solver):
    X, y = regression()
    plain = linear_model.LinearRegression().fit(X, y).coef_
    model = batch.LinearRegression(solver=solver).fit(np.c_[X, X[:, 0] + 1e4, np.full(200, 0.1)], y)
    assert_allclose(model.coef_, [plain[0] / 2, *plain[1:], plain[0] / 2, 0], atol=1e-3)


def test_nearly_singular_columns_keep_their_precision():
    X = np.linspace(0, 1, 50)[:, None] ** np.arange(1, 11)
    assert_allclose(batch.LinearRegression().fit(X, X.sum(axis=1)).coef_, 1, atol=1e-6)


def test_more_features_than_rows():
    X, y = regression(10, 30)
    assert_allclose(batch.LinearRegression().fit(X, y).predict(X), y)
    assert_allclose(
        batch.LinearRegression(2).fit(X, y).coef_, linear_model.Ridge(2).fit(X, y).coef_
    )


@pytest.mark.parametrize("solver", ["normal", "lbfgs"])
def test_nothing_varies(solver):
    model = batch.LinearRegression(solver=solver).fit([[0.1]] * 3, [1, 2, 6])
    assert_allclose(model.predict([[5]]), 3)


@pytest.mark.parametrize("solver", batch.SOLVERS)
def test_logistic_regression_agrees(solver):
    X, y = classification()
    model = batch.LogisticRegression(5, solver, learning_rate=0.3, random_state=0).fit(X, y)
    expected = peer(5).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=TOLERANCE.get(solver, 1e-5))


def test_one_against_all_agrees():
    X, y = classification(classes=4)
    expected = OneVsRestClassifier(peer(1)).fit(X, y).predict_proba(X)
    assert_allclose(batch.LogisticRegression().fit(X, y).predict_proba(X), expected, atol=1e-5)


def test_many_rows_agree():
    X, y = classification(150_000, 9)
    assert_allclose(batch.LogisticRegression().fit(X, y).coef_, peer(1).fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_hashed_features(form):
    random = np.random.default_rng(0)
    words = random.zipf(1.5, (500, 8))
    y = (words == 2).any(axis=1) ^ (random.random(500) < 0.1)
    X = FeatureHasher(2**16, input_type="string").transform(words.astype(str))
    used = np.unique(X.indices)
    model = batch.LogisticRegression().fit(X.astype(np.float32).asformat(form), y)
    assert_allclose(model.coef_[:, used], peer(1).fit(X[:, used], y).coef_, atol=1e-3)
    assert np.count_nonzero(model.coef_) <= len(used)


def test_repeated_sparse_entries_add_up():
    X = scipy.sparse.csr_array(([1, 1, 1, 3.0], [0, 0, 0, 0], [0, 2, 3, 4, 4]), shape=(4, 1))
    sparse, dense = (batch.LogisticRegression().fit(x, [1, 0, 1, 0]) for x in (X, X.toarray()))
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-5)
    assert X.nnz == 4


def test_huge_scores_do_not_overflow():
    cost, gradient = batch.LogisticRegressionCost([[1], [-1]], [0, 0])([0, 1e4])
    assert_allclose([cost, *gradient], [5e3, 0.5, 0.5])
    model = batch.LogisticRegression(l2=0).fit([[-1], [1]], [0, 1])
    assert_allclose(model.predict_proba([[1e6], [-1e6]]), [[0, 1], [1, 0]])
