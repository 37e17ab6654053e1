"""What `auto` promises beyond its equations: drift, long rows, units and down-sampling."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

import streamlearn as sl
from bench.drift import Stream
from data_gen import Log
from tests.learning import twins


@pytest.mark.parametrize("change", ["click rate", "effects"])
def test_it_recovers_from_a_change_sooner_than_fixed_rates(change):
    rivals = [{"optimizer": "sgd", "decay_power": 0, "learning_rate": r} for r in (0.01, 0.1)]
    rivals += [{"optimizer": "adagrad", "learning_rate": r} for r in (0.3, 3)]
    stream = Stream()
    before, after = stream.rows(500_000), stream.rows(30_000, change)
    losses = []
    for settings in [{}, *rivals]:
        model = sl.Learner(bits=20, **settings)
        model.learn(before)
        losses.append(model.learn(after).log_loss)
    assert losses[0] < min(losses[1:])


def test_rows_longer_than_the_kept_gains_equal_the_twin():
    x, labels, weights = twins.sample("logistic", rows=20, features=3000)
    assert (x != 0).sum(axis=1).min() > 1100
    loss = sl.Learner(bits=26).learn(twins.as_vw(x, labels, weights)).loss
    assert loss == pytest.approx(twins.Bayes(3001, "logistic").run(x, labels, weights), rel=1e-3)


def test_indicators_equal_the_twin():
    x, labels, weights = twins.sample("logistic", rows=2000)
    x[:, 3:] = np.sign(x[:, 3:])
    x[1000:, 1:3] = np.sign(x[1000:, 1:3])  # indicators now, in slots that have held values
    x[1500:, 1:3] = 0
    loss = sl.Learner(bits=18).learn(twins.as_vw(x, labels, weights)).loss
    assert loss == pytest.approx(twins.Bayes(13, "logistic").run(x, labels, weights), rel=1e-4)


def test_regression_extrapolates_and_ignores_the_level_of_the_labels():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (3000, 1))
    model = sl.Learner(loss="squared", bits=10)
    y = 10_000 + 3 * x[:, 0] + random.normal(size=3000) / 10
    model.learn(sparse.csr_matrix(x[:1]), y[:1])  # nothing can know the first label
    assert model.learn(sparse.csr_matrix(x[1:]), y[1:]).loss < 0.03  # the noise gives 0.01
    assert model.predict(sparse.csr_matrix([[100.0]]))[0] == pytest.approx(10_300, abs=5)


@pytest.fixture(scope="module")
def rare_clicks():
    log = Log(seed=5, click_rate=0.04)
    fields = ["click", "i1", "c2", "c5", "c6", "c9", "c14", "c17", "c23"]
    return log.table(400_000).select(fields)


def test_keeping_few_negatives_stays_calibrated(rare_clicks):
    whole, thinned = sl.Learner(bits=18), sl.Learner(bits=18, keep_negatives=0.05)
    full, sampled = whole.learn(rare_clicks), thinned.learn(rare_clicks)
    clicks = rare_clicks["click"].to_numpy()
    assert thinned.rows_learned == pytest.approx(clicks.sum() + (1 - clicks).sum() * 0.05, abs=5)
    assert sampled.rows == full.rows
    assert sampled.calibration == pytest.approx(1, abs=0.03)
    assert sampled.log_loss == pytest.approx(full.log_loss, rel=0.02)


def test_a_log_sampled_upstream_gives_the_whole_logs_predictions_and_metrics(rare_clicks):
    clicks = rare_clicks["click"].to_numpy()
    kept = (clicks == 1) | (np.random.default_rng(1).random(len(clicks)) < 0.05)
    model, predictions, losses = sl.Learner(bits=18, negatives_kept_upstream=0.05), [], []
    for start in range(0, len(clicks), 20_000):
        part, its_kept = rare_clicks.slice(start, 20_000), kept[start : start + 20_000]
        predictions.append(model.predict(part))
        losses.append(model.learn(part.filter(pa.array(its_kept))).log_loss)
    later = np.concatenate(predictions[2:])
    assert later.mean() / clicks[40_000:].mean() == pytest.approx(1, abs=0.03)
    assert np.mean(losses[2:]) == pytest.approx(log_loss(clicks[40_000:], later), rel=0.02)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_the_sample_depends_on_the_seed_alone(rare_clicks, loss):
    rows = rare_clicks.slice(0, 5000)

    def predictions(parts, **settings):
        model = sl.Learner(bits=16, loss=loss, keep_negatives=0.2, **settings)
        for part in parts:
            model.learn(part)
        return model.predict(rows).tolist()

    assert predictions([rows]) == predictions([rows.slice(0, 1234), rows.slice(1234)])
    assert predictions([rows]) != predictions([rows], random_seed=1)


def test_a_loss_without_negatives_refuses_to_sample_them():
    with pytest.raises(sl.UsageError, match="has no negatives"):
        sl.Learner(loss="squared", keep_negatives=0.5)
