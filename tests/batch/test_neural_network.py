import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neural_network import MLPClassifier

from streamlearn import DataError, batch
from tests.batch.samples import blobs, classification
from tests.support import public_data

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def test_digits():
    data = np.loadtxt(public_data("mnist-5k.csv.gz"), delimiter=",", dtype=np.uint8)
    X, X_test, y, y_test = batch.train_test_split(data[:, :-1] / 255, data[:, -1])
    model = batch.NeuralNetwork(100, l2=1, max_iter=80, tol=0, random_state=0).fit(X, y)
    assert model.score(X_test, y_test) >= 0.92


@pytest.mark.parametrize("solver", batch.SOLVERS)
def test_every_solver_learns_xor(solver):
    settings = {"learning_rate": 3, "decay": 0, "max_iter": 700, "tol": 0, "random_state": 0}
    model = batch.NeuralNetwork(6, 1e-3, solver, **settings).fit(*XOR)
    assert model.predict(XOR[0]).tolist() == XOR[1]


def test_cost_and_probabilities_agree_with_scikit_learn():
    X, y = classification(100)
    peer = MLPClassifier(
        (4, 3), "logistic", solver="lbfgs", alpha=0.5, max_iter=999, random_state=0
    )
    peer.fit(X, y)
    layers = zip(peer.intercepts_, peer.coefs_, strict=True)
    theta = np.concatenate([part.ravel() for layer in layers for part in layer])
    assert batch.NeuralNetworkCost(X, y, (4, 3), l2=0.5)(theta)[0] == pytest.approx(peer.loss_)
    model = batch.NeuralNetwork((4, 3), l2=0.5, random_state=0).fit(X, y)
    assert model.cost_history_[-1] < peer.loss_ + 0.01
    model.coefs_, model.intercepts_ = peer.coefs_, peer.intercepts_
    assert_allclose(model.predict_proba(X), peer.predict_proba(X))


def test_without_hidden_layers_it_is_logistic_regression():
    X, y = classification(classes=3)
    model = batch.NeuralNetwork((), l2=1, tol=1e-7, dtype="float64", random_state=0).fit(X, y)
    assert_allclose(model.coefs_[0].T, batch.LogisticRegression(1).fit(X, y).coef_, atol=1e-4)


def test_one_hot_rows_train_as_labels_do():
    X, y = blobs(100, centres=3)
    X, Y = X / 20, np.eye(3, dtype=int)[y]
    by_label, by_row = (batch.NeuralNetwork(4, random_state=0).fit(X, t) for t in (y, Y))
    assert_allclose(by_row.predict_proba(X), by_label.predict_proba(X))
    assert_array_equal(by_row.predict(X), Y)


def test_several_labels_a_row():
    X, _ = classification(100, 2)
    assert batch.NeuralNetwork(4, random_state=0).fit(X, X > 0).score(X, X > 0) > 0.95
    with pytest.raises(DataError, match="only 0 and 1"):
        batch.NeuralNetwork().fit(X, X)
