import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from sklearn.metrics import precision_recall_curve

from streamlearn import DataError, batch

X = np.random.default_rng(0).normal(size=(1000, 3)) @ [[1, 1, 0], [0, 0.1, 0], [0, 0, 30]] + 5


def test_densities_agree_with_scipy():
    independent = scipy.stats.norm(X.mean(axis=0), X.std(axis=0)).logpdf(X).sum(axis=1)
    joint = scipy.stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0)).logpdf(X)
    for multivariate, expected in (False, independent), (True, joint):
        detector = batch.GaussianAnomalyDetector(multivariate, contamination=0.05).fit(X)
        assert_allclose(detector.score_samples(X), expected)
        assert detector.predict(X).sum() == 50
        given = detector.set_params(epsilon=1e-4).fit(X)
        assert given.predict(X).sum() == (np.exp(expected) < 1e-4).sum()


def test_only_the_multivariate_model_sees_a_broken_correlation():
    found = [batch.GaussianAnomalyDetector(m).fit(X).predict([[6, 4, 5]])[0] for m in (False, True)]
    assert found == [0, 1]


def test_epsilon_has_the_best_f1_even_where_densities_underflow():
    random = np.random.default_rng(1)
    y = random.random(400) < 0.1
    train, validation = random.normal(size=(2, 400, 1000))
    validation[y] *= 1.04
    detector = batch.GaussianAnomalyDetector().fit(train).select_epsilon(validation, y)
    precision, recall, _ = precision_recall_curve(y, -detector.score_samples(validation))
    best = np.max(2 * precision * recall / (precision + recall + 1e-300))
    assert detector.epsilon_ == 0
    assert_allclose([detector.f1_, detector.score(validation, y)], best)


def test_leaving_a_direction_without_variance_is_an_anomaly():
    rows = np.c_[X, X[:, 0] + X[:, 2], np.full(1000, 0.1)]
    detector = batch.GaussianAnomalyDetector(multivariate=True).fit(rows)
    probes = [[5, 5, 5, 10, 0.1], [5, 5, 5, 10.1, 0.1], [5, 5, 5, 10, 0.11]]
    assert detector.predict(probes).tolist() == [0, 1, 1]


def test_known_anomalies_are_left_out_of_the_fit():
    assert batch.GaussianAnomalyDetector().fit([[1], [3], [99]], [0, 0, 1]).mean_ == [2]


@pytest.mark.parametrize(("y", "message"), [([0, 0], "one class"), ([-1, 1], "1 for an anomaly")])
def test_bad_validation_labels(y, message):
    with pytest.raises(DataError, match=message):
        batch.GaussianAnomalyDetector().fit(X).select_epsilon(X[:2], y)
