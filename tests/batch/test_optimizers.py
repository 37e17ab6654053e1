import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose

from streamlearn import UsageError, batch
from tests.batch.samples import classification

X, y = classification(40, 11, classes=3)
SPARSE = scipy.sparse.csr_array(np.maximum(X, 0))
RATINGS = np.where(X[:6, :5] > -0.5, X[:6, :5], np.nan)
COSTS = {
    "linear": (batch.LinearRegressionCost(X, y, l2=2), 12),
    "logistic": (batch.LogisticRegressionCost(X, y == 1, l2=2), 12),
    "sparse logistic": (batch.LogisticRegressionCost(SPARSE, y == 1, l2=2), 12),
    "binary network": (batch.NeuralNetworkCost(X, y == 1, 3, l2=2), 40),
    "deep network": (batch.NeuralNetworkCost(X, np.eye(3)[y], (4, 3, 2), l2=2), 80),
    "both factors": (batch.CollaborativeFilterCost(RATINGS, 2, l2=2), 22),
    "user factors": (batch.CollaborativeFilterCost(RATINGS, 2, 2, item_factors=X[:5, :2]), 12),
    "item factors": (batch.CollaborativeFilterCost(RATINGS, 2, 2, user_factors=X[:6, :2]), 10),
}


def bowl(theta):
    return theta @ theta / 2, theta


@pytest.mark.parametrize("name", COSTS)
def test_every_gradient_passes_the_check(name):
    cost, size = COSTS[name]
    assert batch.check_gradient(cost, np.random.default_rng(1).normal(size=size)) < 1e-8


@pytest.mark.parametrize("name", COSTS)
def test_a_batch_of_all_rows_is_a_step_of_gradient_descent(name):
    cost, size = COSTS[name]
    start = np.random.default_rng(1).normal(size=size)
    found = batch.minimize(cost, start, "minibatch", batch_size=999, max_iter=1, tol=0)
    assert_allclose(found.theta, start - 0.01 * cost(start)[1])


def test_the_check_catches_a_wrong_gradient():
    assert batch.check_gradient(lambda t: (t @ t, t), [1.0, 2.0]) == pytest.approx(1 / 3)


@pytest.mark.parametrize("solver", ["cg", "bfgs", "lbfgs"])
def test_rosenbrock(solver):
    found = batch.minimize(
        lambda t: (scipy.optimize.rosen(t), scipy.optimize.rosen_der(t)), [-1.2, 1], solver
    )
    assert found.converged
    assert_allclose(found.theta, 1, atol=1e-4)
    assert found.cost_history[0] == pytest.approx(24.2)
    assert (np.diff(found.cost_history) <= 0).all()


def test_the_rate_decays():
    found = batch.minimize(bowl, [1], "gd", learning_rate=0.5, decay=1, max_iter=3, tol=0)
    assert found.theta[0] == pytest.approx((1 - 1 / 2) * (1 - 1 / 4) * (1 - 1 / 6))


@pytest.mark.parametrize("rows", [SPARSE, SPARSE.toarray()], ids=["sparse", "dense"])
@pytest.mark.parametrize(("solver", "size"), [("sgd", 1), ("minibatch", 7)])
def test_compiled_descent_follows_the_textbook_rule(rows, solver, size):
    design, labels = np.c_[np.ones(40), SPARSE.toarray()], y == 1
    theta, step, random = np.zeros(12), 0, np.random.default_rng(5)
    for _ in range(3):
        for part in np.split(random.permutation(40), range(size, 40, size)):
            errors = 1 / (1 + np.exp(-design[part] @ theta)) - labels[part]
            gradient = errors @ design[part] + len(part) * 2 / 40 * np.r_[0, theta[1:]]
            theta -= 0.1 / (1 + 0.05 * step) * gradient / size
            step += 1
    cost = batch.LogisticRegressionCost(rows, labels, l2=2)
    settings = {"learning_rate": 0.1, "decay": 0.05, "batch_size": 7, "random_state": 5}
    found = batch.minimize(cost, np.zeros(12), solver, max_iter=3, tol=0, **settings)
    assert_allclose(found.theta, theta)


@pytest.mark.parametrize("max_iter", [20, 5000])
def test_divergence_is_an_error(max_iter):
    with pytest.raises(batch.DivergenceError, match="lower learning_rate"):
        batch.minimize(bowl, [1], "gd", learning_rate=2.5, max_iter=max_iter)


def test_a_cost_that_is_not_a_number_is_an_error():
    with pytest.raises(batch.DivergenceError):
        batch.minimize(lambda t: (np.nan, t), [1.0])


@pytest.mark.parametrize("solver", batch.SOLVERS)
def test_stopping_early_is_reported(solver):
    with pytest.warns(batch.ConvergenceWarning, match=f"{solver} did not converge in 2 "):
        model = batch.LogisticRegression(solver=solver, max_iter=2).fit(X, y == 1)
    assert not model.converged_
    assert len(model.cost_history_) == 3


def test_stochastic_descent_needs_rows():
    with pytest.raises(UsageError, match="batch_gradient"):
        batch.minimize(bowl, [1], "sgd")
