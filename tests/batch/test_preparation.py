import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

from streamlearn import DataError, UsageError, batch

X = np.random.default_rng(0).lognormal(size=(100, 3))


def test_mean_normalisation():
    rows = np.c_[X + 1e6, np.full(100, 0.1)]
    standard = batch.MeanNormalizer().fit(rows)
    expected = preprocessing.StandardScaler().fit_transform(rows)
    assert_allclose(standard.transform(rows), expected, atol=1e-8)
    assert_allclose(standard.inverse_transform(expected), rows)
    by_range = batch.MeanNormalizer("range").fit_transform(X)
    assert_allclose(
        [by_range.mean(axis=0), np.ptp(by_range, axis=0)], [[0] * 3, [1] * 3], atol=1e-12
    )


@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("include_bias", [False, True])
def test_polynomial_features(interaction_only, include_bias):
    settings = {"interaction_only": interaction_only, "include_bias": include_bias}
    ours = batch.PolynomialFeatures(4, **settings).fit(X)
    peer = preprocessing.PolynomialFeatures(4, **settings).fit(X)
    assert_allclose(ours.transform(X), peer.transform(X))
    assert_array_equal(ours.powers_, peer.powers_)


def test_polynomials_that_are_too_large():
    with pytest.raises(DataError, match="overflow"):
        batch.PolynomialFeatures(4).fit_transform([[1e100]])
    with pytest.raises(UsageError, match="terms"):
        batch.PolynomialFeatures(9).fit(np.ones((1, 100)))


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
@pytest.mark.parametrize("encode", ["ordinal", "onehot-dense"])
def test_binning(strategy, encode):
    peer = preprocessing.KBinsDiscretizer(
        4, encode=encode, strategy=strategy, quantile_method="linear"
    )
    probes = X * 2 - 1
    expected = peer.fit(X).transform(probes)
    assert_array_equal(batch.Binner(4, strategy, encode).fit(X).transform(probes), expected)


def test_tied_values_merge_bins_but_stay_apart_from_the_rest():
    rows = np.c_[[0] * 9 + [1], [7] * 10]
    assert_array_equal(batch.Binner().fit_transform(rows), rows - [0, 7])


def test_transforms_for_skew():
    assert_allclose(batch.LogTransform(0, [1]).fit_transform([[-1, np.e]]), [[-1, 1]])
    assert_allclose(batch.PowerTransform(1 / 3).fit_transform([[-8, 27]]), [[-2, 3]])
    with pytest.raises(DataError, match="raise offset"):
        batch.LogTransform().fit_transform([[-1]])


def test_splits_are_seeded_disjoint_and_aligned():
    ids = np.arange(100)
    frame, sparse = pd.DataFrame({"id": ids}, index=ids[::-1]), scipy.sparse.coo_array(ids[:, None])
    parts = batch.train_validation_test_split(ids.tolist(), frame, sparse)
    assert [len(part) for part in parts[:3]] == [60, 20, 20]
    assert sorted(parts[0] + parts[1] + parts[2]) == ids.tolist()
    assert parts[1] == parts[4]["id"].tolist() == parts[7].toarray().ravel().tolist()
    first, again, other = (batch.train_test_split(ids, random_state=s)[1] for s in (1, 1, 2))
    assert len(first) == 30
    assert first.tolist() == again.tolist() != other.tolist()


def test_impossible_splits():
    with pytest.raises(DataError, match="same number of rows"):
        batch.train_test_split(X, X[1:])
    with pytest.raises(UsageError, match="empty"):
        batch.train_test_split(X, test_size=1)
