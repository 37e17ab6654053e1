import io

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

import streamlearn as sl
from streamlearn.evaluation.auc import Auc


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared"])
def test_metrics_equal_scikit_learns(loss):
    random = np.random.default_rng(0)
    a, weights = random.integers(30, size=3000), random.choice([0.5, 1, 4], 3000)
    frame = pd.DataFrame({"a": a, "w": weights, "y": random.random(3000) < a / 60})
    model = sl.Learner(loss=loss, weight="w", bits=12)
    model.learn(frame[:1000])
    found, p, y = model.evaluate(frame), model.predict(frame), frame.y.astype(int)
    reference = {
        "logistic": oracle.log_loss,
        "hinge": oracle.hinge_loss,
        "squared": oracle.mean_squared_error,
    }
    assert found.loss == pytest.approx(reference[loss](y, p, sample_weight=weights))
    auc = oracle.roc_auc_score(y, p, sample_weight=weights)
    assert found.auc == (None if loss == "squared" else pytest.approx(auc))
    if loss == "logistic":
        rate = np.average(y, weights=weights)
        constant = oracle.log_loss(y, np.full(len(y), rate), sample_weight=weights)
        assert found.normalized_entropy == pytest.approx(found.log_loss / constant)
        assert found.calibration == pytest.approx(np.average(p, weights=weights) / rate)
    else:
        assert found.log_loss is found.calibration is found.normalized_entropy is None


@pytest.mark.parametrize(
    ("offset", "spread", "levels"),
    [(-1, 1, None), (-7.4, 1, None), (-6.9, 1e-4, None), (-6.9, 0.01, 40), (-3, 1e4, None)],
)
def test_auc_is_within_1e_4_at_any_click_rate_and_scale(offset, spread, levels):
    random = np.random.default_rng(1)
    signal = random.normal(size=600_000)
    clicks = random.random(len(signal)) < 1 / (1 + np.exp(-offset - signal))
    scores = offset + spread * (signal if levels is None else np.round(signal * levels) / levels)
    auc, resumed = Auc(), Auc()
    for part in np.array_split(np.arange(len(scores)), 37):
        auc.add(scores[part], np.where(clicks[part], 1.0, -1.0))
    assert auc.value() == pytest.approx(oracle.roc_auc_score(clicks, scores), abs=1e-4)
    resumed.restore(auc.state())
    assert resumed.value() == auc.value()


def test_one_class_has_no_auc_and_unlabelled_rows_are_counted():
    found = sl.Learner(bits=8).learn(io.StringIO("1 |a x\n|a x\n1 0 |a y\n1 |a y\n"))
    assert (found.rows, found.unlabelled, found.auc, found.normalized_entropy) == (4, 2, None, None)
