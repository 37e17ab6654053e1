import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition

from streamlearn import batch


@pytest.mark.parametrize("shape", [(40_000, 8), (12, 40)])
@pytest.mark.parametrize("n_components", [3, 0.5, 0.99])
def test_it_agrees_with_scikit_learn(shape, n_components):
    random = np.random.default_rng(0)
    X = random.normal(size=shape) @ random.normal(size=(shape[1], shape[1])) + 1e6
    model = batch.PCA(n_components).fit(X)
    peer = decomposition.PCA(n_components, svd_solver="full").fit(X)
    assert_allclose(model.components_, peer.components_, atol=1e-7)
    assert_allclose(model.explained_variance_, peer.explained_variance_)
    assert_allclose(model.explained_variance_ratio_, peer.explained_variance_ratio_)
    Z = model.transform(X)
    assert_allclose(Z, peer.transform(X), atol=1e-6)
    lost = np.mean((model.inverse_transform(Z) - X) ** 2) / X.var(axis=0).mean()
    assert lost == pytest.approx(1 - peer.explained_variance_ratio_.sum())


def test_all_of_the_variance_needs_only_the_rank():
    X = np.random.default_rng(0).normal(size=(50, 2)) @ [[1, 2, 3, 0], [0, 1, 1, 0]]
    assert batch.PCA(1.0).fit(X).n_components_ == 2


def test_constant_rows():
    assert_allclose(batch.PCA(0.99).fit_transform(np.full((5, 3), 0.1)), np.zeros((5, 1)))
