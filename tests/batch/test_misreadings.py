"""Natural inputs that must be understood or refused, never misread."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from streamlearn import DataError, UsageError, batch


def test_the_gaussian_kernel_takes_scikit_learns_gamma():
    X = np.random.default_rng(0).normal(size=(20, 3))
    features = batch.LandmarkFeatures(kernel="rbf", gamma=0.7).fit(X).transform(X)
    np.testing.assert_allclose(features, rbf_kernel(X, gamma=0.7), atol=1e-6)
    with pytest.raises(UsageError, match="only one"):
        batch.LandmarkFeatures(gamma=1, sigma=1).fit(X)


def test_masked_values_are_missing():
    X = np.ma.masked_equal([[1.0], [2.0], [-999.0]], -999)
    for arguments in (X, [1, 2, 3]), (X.data, X[:, 0]):
        with pytest.raises(DataError, match=r"NaN|masked"):
            batch.LinearRegression().fit(*arguments)


def test_a_frame_of_ratings_is_not_taken_for_a_matrix_or_read_backwards():
    frame = pd.DataFrame({"user": [0, 0, 1], "item": [0, 1, 1], "rating": [5.0, 3.0, 1.0]})
    with pytest.raises(DataError, match="ratings as y"):
        batch.CollaborativeFilter().fit(frame)
    model = batch.CollaborativeFilter(1).fit(frame[["user", "item"]], frame.rating)
    with pytest.raises(DataError, match="fit had user, item"):
        model.predict(frame[["item", "user"]])
