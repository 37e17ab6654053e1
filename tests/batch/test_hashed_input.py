import numpy as np
import pytest

import streamlearn as sl


@pytest.mark.parametrize("hasher", [sl.FeatureHasher(bits=12), sl.BBitMinHash(k=64, b=4)])
def test_logistic_regression_learns_from_the_projects_own_hashers(hasher):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=600)
    sets = [[f"w{k}" for k in random.integers(40, size=12) + 20 * label] for label in labels]
    matrix = hasher.transform(sets)
    model = sl.batch.LogisticRegression().fit(matrix[:400], labels[:400])
    assert (model.predict(matrix[400:]) == labels[400:]).mean() > 0.95
