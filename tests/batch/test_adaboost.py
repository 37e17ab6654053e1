import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import AdaBoostClassifier

from streamlearn import batch
from tests.batch.samples import classification


def test_each_round_takes_the_best_of_all_stumps():
    X, y = classification(80, 3)
    X, y = X.round(1), 2 * y - 1
    model = batch.AdaBoost(15).fit(X, y)
    votes = np.array([np.where(x >= value, 1, -1) for x in X.T for value in x])
    mistakes = np.vstack([votes, -votes]) != y
    weights, scores = np.full(80, 1 / 80), np.zeros(80)
    assert len(model.stumps_[0]) == 15
    for stump in model.stumps_[0]:
        vote = np.where(X[:, stump.feature] > stump.threshold, stump.sign, -stump.sign)
        error = (mistakes @ weights).min()
        assert weights[vote != y].sum() == pytest.approx(error)
        alpha = np.log((1 - error) / error) / 2
        assert stump.alpha == pytest.approx(alpha)
        scores += alpha * vote
        weights = np.exp(-y * scores) / np.exp(-y * scores).sum()
    assert_allclose(model.decision_function(X), scores)


def test_a_perfect_stump_ends_the_boosting():
    X = [[1.0], [np.nextafter(1, 2)]]
    model = batch.AdaBoost().fit(X, [1, 0])
    assert [stump.alpha for stump in model.stumps_[0]] == [pytest.approx(np.log(1e16) / 2)]
    assert model.predict(X).tolist() == [1, 0]


def test_without_information_it_predicts_the_base_rate():
    model = batch.AdaBoost().fit([[1]] * 4, [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[1]]), [[0.25, 0.75]])


@pytest.mark.parametrize("classes", [2, 3])
def test_it_is_as_accurate_as_scikit_learn(classes):
    X, X_test, y, y_test = batch.train_test_split(*classification(3000, 6, classes))
    peer = AdaBoostClassifier(random_state=0).fit(X, y).score(X_test, y_test)
    assert batch.AdaBoost().fit(X, y).score(X_test, y_test) > peer - 0.02
