from collections import Counter

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import pairwise
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from streamlearn import DataError, batch
from tests.batch.samples import classification


def intersection(A, B):
    return np.minimum(A[:, None], B).sum(axis=2)


KERNELS = [
    ({"kernel": "gaussian", "sigma": 2}, lambda A, B: pairwise.rbf_kernel(A, B, gamma=1 / 8)),
    (
        {"kernel": "polynomial", "degree": 3, "gamma": 0.1, "coef0": 2},
        lambda A, B: pairwise.polynomial_kernel(A, B, degree=3, gamma=0.1, coef0=2),
    ),
    ({"kernel": "chi2", "gamma": 0.5}, lambda A, B: pairwise.chi2_kernel(A, B, gamma=0.5)),
    ({"kernel": "intersection"}, intersection),
    ({"kernel": pairwise.laplacian_kernel}, pairwise.laplacian_kernel),
]


def cost(model, X, y):
    hinge = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    return np.sum(model.coef_**2) / 2 + model.C * hinge


@pytest.mark.parametrize(("settings", "function"), KERNELS)
def test_kernels_agree_with_libsvm(settings, function):
    X, y = classification(253)
    X = np.maximum(X + 1, 0)
    model = batch.SVM(2, tol=1e-6, **settings).fit(X[:203], y[:203])
    peer = SVC(C=2, kernel=function, tol=1e-6).fit(X[:203], y[:203])
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-3)
    features = batch.LandmarkFeatures(**settings).fit(X[:20]).transform(X)
    assert_allclose(features, function(X, X[:20]))


@pytest.mark.parametrize("C", [1e-4, 0.01, 1, 10])
@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_linear_reaches_libsvms_cost_with_a_free_intercept(container, C):
    X, y = classification(400, 11)
    X += 2
    model = batch.SVM(C, "linear", random_state=0).fit(container(X), y)
    peer = SVC(C=C, kernel="linear", tol=1e-6).fit(X, y)
    assert cost(model, X, y) == pytest.approx(cost(peer, X, y), rel=1e-3)


def test_one_against_all():
    X, y = classification(classes=3)
    peer = OneVsRestClassifier(SVC(gamma=0.5, tol=1e-6)).fit(X, y)
    model = batch.SVM(sigma=1, tol=1e-6).fit(X, y)
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-4)


def test_the_cache_is_bounded_and_changes_nothing():
    X, y = classification(100)
    calls, models = Counter(), []
    for megabytes in 1e-9, 0.004, 100:

        def counted(A, B, megabytes=megabytes):
            calls[megabytes] += len(A) == 1
            return np.exp(-((A[:, None] - B) ** 2).sum(axis=2) / 4)

        models.append(batch.SVM(kernel=counted, cache_size=megabytes).fit(X, y))
        assert_array_equal(models[-1].dual_coef_, models[0].dual_coef_)
    assert calls[1e-9] > calls[0.004] > 100 >= calls[100]


def test_equal_rows_with_opposite_labels():
    X, y = [[0], [0], [1], [1], [1], [0]], [0, 1, 1, 1, 0, 0]
    expected = SVC(gamma=0.5).fit(X, y).decision_function(X)
    assert_allclose(batch.SVM(sigma=1).fit(X, y).decision_function(X), expected, atol=1e-3)


def test_a_large_offset_does_not_blur_the_gaussian_kernel():
    X, y = classification()
    near, far = (batch.SVM(tol=1e-6).fit(x, y).decision_function(x) for x in (X, X + 1e8))
    assert_allclose(far, near, atol=1e-4)


def test_string_kernel():
    features = batch.LandmarkFeatures(kernel="string", substring_length=2).fit(["abab", "x"])
    # "abab" has ab twice and ba once; "abc" has ab and bc.
    assert_allclose(features.transform(["abc", "x", ""]), [[2 / 10**0.5, 0], [0, 1], [0, 0]])
    random = np.random.default_rng(0)
    noise = ["".join(random.choice(list("acgt"), 12)) for _ in range(200)]
    texts = [text[:5] + "gattaca" * (i % 2) + text[5:] for i, text in enumerate(noise)]
    y = np.arange(200) % 2
    assert batch.SVM(10, "string").fit(texts[:140], y[:140]).score(texts[140:], y[140:]) > 0.95


def test_a_callable_may_compare_strings():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = batch.SVM(kernel=shared_letters).fit(["ab", "bc", "xy", "yz"], [0, 0, 1, 1])
    assert model.predict(["cab", "zyx"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("chi2", "non-negative"),
        ("string", "one value a row"),
        (lambda A, B: 1.0, "must have shape"),
        (lambda A, B: A @ B.T * np.nan, "NaN"),
    ],
)
def test_rows_that_do_not_suit_the_kernel(kernel, message):
    with pytest.raises(DataError, match=message):
        batch.SVM(kernel=kernel).fit(*classification())


@pytest.mark.parametrize("kernel", ["linear", "polynomial"])
def test_stopping_early_is_reported(kernel):
    with pytest.warns(batch.ConvergenceWarning):
        assert not batch.SVM(1e4, kernel, max_iter=1).fit(*classification(width=2)).converged_


def test_some_landmarks_are_drawn_from_the_rows():
    X, _ = classification()
    features = batch.LandmarkFeatures(7, random_state=0).fit_transform(X)
    assert_allclose(features.max(axis=0), np.ones(7))
