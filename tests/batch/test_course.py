"""The values printed in the exercises of Andrew Ng's Machine Learning course."""

import json

import numpy as np
import pytest
import scipy.io
from sklearn.pipeline import make_pipeline

from streamlearn import batch
from tests.support import public_data


def table(name):
    data = np.loadtxt(public_data(f"coursera/{name}.txt"), delimiter=",")
    return data[:, :-1], data[:, -1]


def arrays(name, *keys):
    data = scipy.io.loadmat(public_data(f"coursera/{name}.mat"))
    return [data[key] for key in keys]


def ex1():
    X, y = table("ex1data1")
    cost = batch.LinearRegressionCost(X, y)
    model = batch.LinearRegression(solver="gd", learning_rate=0.01, max_iter=1500, tol=0).fit(X, y)
    return {
        "cost_zero": cost([0, 0])[0],
        "cost_-1_2": cost([-1, 2])[0],
        "theta_gd": [model.intercept_, *model.coef_],
    }


def ex2():
    X, y = table("ex2data1")
    cost, model = batch.LogisticRegressionCost(X, y), batch.LogisticRegression(l2=0).fit(X, y)
    return {
        **dict(zip(["cost_zero", "grad_zero"], cost([0, 0, 0]), strict=True)),
        **dict(zip(["cost_test", "grad_test"], cost([-24, 0.2, 0.2]), strict=True)),
        "cost_opt": model.cost_history_[-1],
        "theta": [*model.intercept_, *model.coef_[0]],
        "p_45_85": model.predict_proba([[45, 85]])[0, 1],
        "accuracy": 100 * model.score(X, y),
    }


def ex2reg():
    X, y = table("ex2data2")
    X = batch.PolynomialFeatures(6, include_bias=False).fit_transform(X)
    zero = batch.LogisticRegressionCost(X, y, l2=1)(np.zeros(28))
    ones = batch.LogisticRegressionCost(X, y, l2=10)(np.ones(28))
    return {
        "cost_zero": zero[0],
        "grad_zero_first5": zero[1][:5],
        "cost_ones": ones[0],
        "grad_ones_first5": ones[1][:5],
        "accuracy": 100 * batch.LogisticRegression(l2=1).fit(X, y).score(X, y),
    }


def ex3():
    X = np.arange(1, 16).reshape(3, 5).T / 10
    cost, gradient = batch.LogisticRegressionCost(X, [1, 0, 1, 0, 1], l2=3)([-2, -1, 1, 2])
    return {"cost": cost, "grad": gradient}


def ex5():
    X, y, X_test, y_test = arrays("ex5data1", "X", "y", "Xtest", "ytest")
    cost, gradient = batch.LinearRegressionCost(X, y, l2=1)([1, 1])
    model = make_pipeline(
        batch.PolynomialFeatures(8, include_bias=False),
        batch.MeanNormalizer(ddof=1),
        batch.LinearRegression(l2=3),
    ).fit(X, y)
    error = batch.squared_error(y_test, model.predict(X_test))
    return {"cost": cost, "grad": gradient, "test_error": error}


def ex6():
    train, test = arrays("spamTrain", "X", "y"), arrays("spamTest", "Xtest", "ytest")
    model = batch.SVM(C=0.1, kernel="linear", random_state=0).fit(*train)
    features = batch.LandmarkFeatures(sigma=2).fit([[1, 2, 1]])
    return {
        "gaussian_kernel": features.transform([[0, 4, -1]])[0, 0],
        "spam_train_accuracy": 100 * model.score(*train),
        "spam_test_accuracy": 100 * model.score(*test),
    }


def ex7():
    (X,), start = arrays("ex7data2", "X"), [[3, 3], [6, 2], [8, 5]]
    with pytest.warns(batch.ConvergenceWarning):
        step = batch.KMeans(3, init=start, max_iter=1).fit(X)
    normalised = batch.MeanNormalizer(ddof=1).fit_transform(*arrays("ex7data1", "X"))
    pca = batch.PCA(1).fit(normalised)
    Z = pca.transform(normalised)
    sign = -np.sign(pca.components_[0, 0])  # a component's sign is arbitrary
    return {
        "closest_first3": batch.closest_centroids(X, start)[:3] + 1,
        "centroids_step1": step.cluster_centers_,
        "pc1": sign * pca.components_[0],
        "projection": sign * Z[0, 0],
        "recovered": pca.inverse_transform(Z)[0],
    }


def ex8():
    found = {}
    for name in "data1", "data2":
        X, *validation = arrays(f"ex8{name}", "X", "Xval", "yval")
        detector = batch.GaussianAnomalyDetector().fit(X).select_epsilon(*validation, steps=1000)
        found |= {f"{name}_epsilon": detector.epsilon_, f"{name}_F1": detector.f1_}
    return {**found, "data2_anomalies": detector.predict(X).sum()}


EXERCISES = [ex1, ex2, ex2reg, ex3, ex5, ex6, ex7, ex8]


@pytest.fixture
def expected():
    return json.loads(public_data("coursera/expected-values.json").read_text())


@pytest.mark.parametrize("exercise", EXERCISES)
def test_published_values(exercise, expected):
    prefix = f"{exercise.__name__}."
    wanted = {e["name"].removeprefix(prefix): e for e in expected if e["name"].startswith(prefix)}
    found = exercise()
    assert found.keys() == wanted.keys()
    for name, entry in wanted.items():
        np.testing.assert_allclose(
            found[name], entry["published"], rtol=0, atol=entry["abs_tol"], err_msg=name
        )


def test_no_exercise_is_left_out(expected):
    assert {e["name"].split(".")[0] for e in expected} == {f.__name__ for f in EXERCISES}
