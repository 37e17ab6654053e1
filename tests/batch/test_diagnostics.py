import sys

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.pipeline import make_pipeline

from streamlearn import DataError, UsageError, batch
from tests.batch.samples import blobs, regression


@pytest.mark.parametrize("name", ["precision_score", "recall_score", "f1_score"])
def test_rates_agree_with_scikit_learn(name):
    ours, peer = getattr(batch, name), getattr(metrics, name)
    truth, predicted = np.random.default_rng(0).choice(list("abc"), (2, 200))
    for average in None, "macro":
        assert_allclose(
            ours(truth, predicted, average=average), peer(truth, predicted, average=average)
        )
    assert ours(truth == "a", predicted == "a") == peer(truth == "a", predicted == "a")
    assert ours(["x", "y"], ["x", "y"], pos_label="y") == 1
    assert ours([0, 1], [0, 0]) == ours([0], [0]) == 0
    with pytest.raises(UsageError, match="pos_label"):
        ours(["x", "y"], ["x", "y"])


@pytest.mark.parametrize("labels", [None, [2, 7, 0]])
def test_confusion_matrix(labels):
    truth, predicted = np.random.default_rng(0).integers(3, size=(2, 200))
    expected = metrics.confusion_matrix(truth, predicted, labels=labels)
    assert_array_equal(batch.confusion_matrix(truth, predicted, labels), expected)


def test_labels_that_cannot_match():
    with pytest.raises(DataError, match="text"):
        batch.accuracy_score(["0", "1"], [0, 1])
    with pytest.raises(DataError, match="1 values for 2 rows"):
        batch.accuracy_score([0, 1], [0])


def test_r2_and_kl_divergence():
    p, q = [1, 0, 3], [2, 2, 1]
    assert batch.r2_score(p, q) == pytest.approx(metrics.r2_score(p, q))
    assert batch.kl_divergence(p, q) == pytest.approx(scipy.stats.entropy(p, q))
    assert batch.kl_divergence(q, p) == np.inf
    with pytest.raises(DataError, match="non-negative"):
        batch.kl_divergence([-1, 2], [1, 1])


def test_the_learning_curve_closes_on_the_noise():
    X, X_val, y, y_val = batch.train_test_split(*regression(3000))
    model = batch.LinearRegression()
    curve = batch.learning_curve(model, (X, y), (X_val, y_val), [6, 2100])
    assert curve.train_error[0] < 1e-20 < curve.validation_error[1] < curve.validation_error[0]
    assert_allclose([curve.train_error[1], curve.validation_error[1]], 0.5**2 / 2, rtol=0.15)
    assert not hasattr(model, "coef_")


def test_the_validation_curve_leaves_out_the_penalty():
    X, X_val, y, y_val = batch.train_test_split(*regression())
    curve = batch.validation_curve(batch.LinearRegression(), (X, y), (X_val, y_val), "l2", [0, 50])
    ridge = linear_model.Ridge(50).fit(X, y)
    expected = [np.mean((ridge.predict(a) - b) ** 2) / 2 for a, b in ((X, y), (X_val, y_val))]
    assert_allclose([curve.train_error[1], curve.validation_error[1]], expected)


def test_selection_ignores_the_test_rows():
    x = np.linspace(-1, 1, 30)[:, None]
    train, validation, test = (x, x**2), (x + 0.01, (x + 0.01) ** 2), (x + 0.02, 0 * x + 0.35)
    pipeline = make_pipeline(batch.PolynomialFeatures(), batch.LinearRegression())
    grid = {"polynomialfeatures__degree": [1, 2]}  # the test rows would prefer 1
    chosen = batch.select_model(pipeline, grid, train, validation, test)
    assert chosen.params == {"polynomialfeatures__degree": 2}
    assert chosen.test_error == pytest.approx(np.mean((test[0] ** 2 - 0.35) ** 2) / 2)
    with pytest.raises(UsageError, match="biased"):
        batch.select_model(pipeline, grid, train, test, test)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_worst_rows_are_the_mislabelled_ones(classes):
    X, y = blobs(centres=classes)
    y[[4, 44]] = (y[[4, 44]] + 1) % classes
    worst = batch.worst_predictions(batch.LogisticRegression().fit(X, y), X, y, 3)
    assert sorted(worst.rows[:2]) == [4, 44]
    assert (worst.loss > 0).tolist() == (worst.actual != worst.predicted).tolist() == [1, 1, 0]


def test_the_worst_rows_of_a_regression():
    X, y = regression()
    y[[9, 3]] += -30, 20
    worst = batch.worst_predictions(batch.LinearRegression().fit(X, y), X, y, 2)
    assert worst.rows.tolist() == [9, 3]


def test_ceiling_analysis():
    x = np.arange(10)
    stages = [
        ("double", lambda v: np.where(v < 3, -1, 2 * v), 2 * x),  # wrong for three rows
        ("add", lambda v: np.where(v == 18, 0, v + 1), 2 * x + 1),  # and for one more
    ]
    names, scores, gains = zip(*batch.ceiling_analysis(stages, x, 2 * x + 1), strict=True)
    assert names == ("as it is", "double", "add")
    assert_allclose([scores, gains], [[0.6, 0.9, 1], [0, 0.3, 0.1]])


def test_a_curve_is_drawn():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    batch.plot_curve(batch.Curve("layers", [(2,), (2, 2)], [3, 2], [4, 5]), axes)
    drawn = {line.get_label(): list(line.get_ydata()) for line in axes.lines}
    assert drawn == {"training": [3, 2], "validation": [4, 5]}


def test_plots_name_the_extra_that_they_need(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(UsageError, match=r"\.\[plot\]"):
        batch.plot_elbow({1: 2.0})
