import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from streamlearn import DataError, batch
from tests.batch.samples import blobs


@pytest.mark.parametrize(("width", "clusters"), [(1, 3), (2, 1), (3, 8), (19, 21)])
def test_from_the_same_start_it_ends_where_lloyds_iteration_does(width, clusters):
    X = np.random.default_rng(0).normal(size=(1500, width))
    model = batch.KMeans(clusters, init=X[:clusters], tol=0).fit(X)
    peer = cluster.KMeans(clusters, init=X[:clusters], tol=0).fit(X)
    assert_array_equal(model.labels_, peer.labels_)
    assert_allclose(model.cluster_centers_, peer.cluster_centers_, atol=1e-12)
    assert_allclose([model.inertia_, -model.score(X), 1500 * model.distortion_], peer.inertia_)
    assert_array_equal(model.predict(X + 0.1), peer.predict(X + 0.1))
    assert_allclose(model.transform(X), peer.transform(X), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_one_plus_plus_start_finds_separate_clusters_far_from_the_origin(seed):
    X, y = blobs(width=5, centres=12)
    labels = batch.KMeans(12, n_init=1, random_state=seed).fit_predict(X + 1e9)
    assert adjusted_rand_score(y, labels) == 1


def test_restarts_keep_the_lowest_distortion():
    X, _ = blobs(centres=9)
    random = np.random.default_rng(0)
    single = batch.KMeans(9, init="random", n_init=1, random_state=random)
    runs = [single.fit(X).distortion_ for _ in range(6)]
    best = batch.KMeans(9, init="random", n_init=6, random_state=0).fit(X)
    assert best.distortion_ == min(runs) < max(runs)


def test_empty_clusters_start_again():
    X, y = blobs()
    model = batch.KMeans(4, init=[X[0], X[0], [1e6] * 3, [2e6] * 3]).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1


def test_too_few_rows_are_reported():
    with pytest.warns(batch.ConvergenceWarning, match="only 2 of 3"):
        assert batch.KMeans(3, random_state=0).fit([[0], [0], [1], [1]]).inertia_ == 0
    with pytest.raises(DataError, match="only 2 rows"):
        batch.KMeans(3).fit([[0], [1]])


def test_the_elbow_is_at_the_true_count():
    X, _ = blobs(centres=4)
    curve = batch.elbow_curve(X, range(1, 7), random_state=0)
    assert curve[1] == pytest.approx(X.var(axis=0).sum())
    assert curve[3] > 5 * curve[4] > 5 * curve[5] > 4 * curve[4]
