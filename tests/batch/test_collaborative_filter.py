import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold

from streamlearn import DataError, batch

random = np.random.default_rng(0)
U, V = random.normal(size=(120, 3)), random.normal(size=(80, 3))
TRUTH = U @ V.T
SEEN = random.random(TRUTH.shape) < 0.35
NOISY = np.where(SEEN, TRUTH + 3 + random.normal(0, 0.2, TRUTH.shape), np.nan)
UNSEEN = np.argwhere(~SEEN)


def error(predicted, offset=0):
    return np.sqrt(np.mean((predicted - TRUTH[~SEEN] - offset) ** 2))


@pytest.mark.parametrize("solver", ["als", "lbfgs", "cg"])
def test_it_recovers_a_planted_matrix(solver):
    ratings = scipy.sparse.csr_array(TRUTH * SEEN)
    model = batch.CollaborativeFilter(3, 0.01, solver, normalize=False, random_state=0)
    assert error(model.fit(ratings).predict(UNSEEN)) < 0.01


def test_it_beats_item_means():
    model = batch.CollaborativeFilter(4, random_state=0).fit(NOISY)
    means = np.nanmean(NOISY, axis=0)
    assert error(model.predict(UNSEEN), 3) < error(means[UNSEEN[:, 1]], 3) / 8
    A, B = model.user_factors_, model.item_factors_
    cost = (np.nansum((A @ B.T + means - NOISY) ** 2) + np.sum(A**2) + np.sum(B**2)) / 2
    assert model.cost_history_[-1] == pytest.approx(cost)
    assert (np.diff(model.cost_history_) <= 0).all()


@pytest.mark.parametrize("solver", ["als", "lbfgs"])
def test_with_one_side_given_the_other_is_a_ridge_regression(solver):
    model = batch.CollaborativeFilter(l2=2, solver=solver, normalize=False)
    ridge = Ridge(2, fit_intercept=False)
    user = ridge.fit(V[SEEN[7]], NOISY[7, SEEN[7]]).coef_
    assert_allclose(model.fit(NOISY, item_factors=V).user_factors_[7], user, atol=1e-3)
    assert_allclose(model.item_factors_, V)
    item = ridge.fit(U[SEEN[:, 7]], NOISY[SEEN[:, 7], 7]).coef_
    assert_allclose(model.fit(NOISY, user_factors=U).item_factors_[7], item, atol=1e-3)


def test_recommendations_and_similar_items():
    ratings = NOISY.copy()
    ratings[:, 1] = ratings[:, 0]
    model = batch.CollaborativeFilter(4, random_state=0).fit(ratings)
    items, scores = zip(*model.recommend(5, 999), strict=True)
    assert sorted(items) == np.flatnonzero(np.isnan(ratings[5])).tolist()
    assert list(scores) == sorted(scores, reverse=True)
    assert_allclose(scores, model.predict([(5, item) for item in items]))
    assert model.similar_items(0, 1) == [(1, pytest.approx(0, abs=1e-9))]


@pytest.mark.parametrize("l2", [0, 1])
def test_names_and_newcomers(l2):
    frame = pd.DataFrame({"user": ["ann", "ann", "bob", "cy"], "item": [10, 20, 10, 20]})
    model = batch.CollaborativeFilter(l2=l2, random_state=0).fit(frame, [5, 1, 3, 1])
    assert_allclose(model.predict([("new", 10), ("ann", 99)]), [4, 2.5])
    assert model.recommend("new") == [(10, 4), (20, 1)]
    assert [item for item, _ in model.recommend("bob")] == [20]
    with pytest.raises(DataError, match="no ratings"):
        model.similar_items(99)
    with pytest.raises(DataError, match="ids in training"):
        model.predict([(10, "ann")])


def test_a_stored_zero_is_a_rating():
    ratings = scipy.sparse.coo_array(([0, 4], ([0, 1], [0, 0])), shape=(3, 2))
    model = batch.CollaborativeFilter(random_state=0).fit(ratings)
    assert model.recommend(2) == [(0, pytest.approx(2))]


def test_grid_search_over_pairs():
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(
        batch.CollaborativeFilter(random_state=0), {"n_factors": [1, 4]}, cv=folds
    )
    assert search.fit(np.argwhere(SEEN), NOISY[SEEN]).best_params_ == {"n_factors": 4}


def test_problems_are_reported():
    model = batch.CollaborativeFilter(max_iter=1)
    with pytest.raises(batch.NotFittedError):
        model.recommend(0)
    with pytest.raises(DataError, match="no ratings"):
        model.fit([[np.nan]])
    with pytest.raises(DataError, match="NaN"):
        model.fit([(0, 0)], [np.nan])
    with pytest.raises(DataError, match="item_factors must have shape"):
        model.fit(NOISY, item_factors=U)
    with pytest.warns(batch.ConvergenceWarning):
        model.fit(NOISY)


@pytest.mark.parametrize("solver", ["gd", "minibatch"])
def test_gradient_descent_comes_close_to_alternation(solver):
    best = batch.CollaborativeFilter(4, random_state=0).fit(NOISY).cost_history_[-1]
    settings = {"learning_rate": 0.005, "batch_size": 1000, "max_iter": 300, "tol": 0}
    model = batch.CollaborativeFilter(4, solver=solver, random_state=0, **settings).fit(NOISY)
    assert model.cost_history_[-1] == pytest.approx(best, rel=0.05)
