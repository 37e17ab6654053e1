"""One wild row must leave every later prediction finite, and its feature still learning."""

import io

import numpy as np
import pytest

import streamlearn as sl
from tests.learning.test_optimizers import PAIRS

BAD = ["1 |n x:1e15", "1 |n x:1e39", "1 |n x:nan", "1 |n x:inf", "1 inf |n x", "1 -5 |n x"]
LESSON = "1 |n x:1\n0 |n z:1\n" * 1500


def text(*lines):
    return io.StringIO("\n".join(lines))


def assert_learns_x(model):
    model.learn(text(LESSON))
    with_x, without = model.predict(text("|n x:1", "|n z:1"))
    assert np.isfinite([with_x, without]).all()
    assert with_x - without > 0.5


@pytest.mark.parametrize(("loss", "name"), PAIRS)
def test_bad_rows_never_touch_the_model(loss, name, tmp_path):
    bad = [*BAD, "1 |new x:1,5", *["7 |n x"] * (loss in ("logistic", "hinge"))]
    good = ["1 |n x", "0 |n z"] * 10
    clean, dirty = (sl.Learner(loss=loss, optimizer=name, bits=10) for _ in range(2))
    clean.learn(text(*good))
    assert dirty.learn(text(*good[:5], *bad, *good[5:])).skipped == len(bad)
    clean.save(tmp_path / "clean.npz")
    dirty.save(tmp_path / "dirty.npz")
    assert (tmp_path / "clean.npz").read_bytes() == (tmp_path / "dirty.npz").read_bytes()


@pytest.mark.parametrize(("loss", "name"), PAIRS)
@pytest.mark.parametrize("tiny", ["1e-30", "1e-44"])
def test_a_tiny_value_does_no_harm(loss, name, tiny):
    model = sl.Learner(loss=loss, optimizer=name, bits=10)
    assert model.learn(text(f"1 |n x:{tiny}", f"0 |n x:{tiny}", "1 |n x:1")).loss < 1e7
    assert_learns_x(model)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared"])
@pytest.mark.parametrize("before", [0, 50])
def test_the_default_outlives_the_largest_value_allowed(loss, before):
    model = sl.Learner(loss=loss, bits=10)
    model.learn(text(*["0 |n x:1", "1 |n z:1"] * before, "1 |n x:1e12", "0 |n z:1"))
    assert_learns_x(model)


@pytest.mark.parametrize("name", ["bayes", "normalized", "adagrad", "ftrl"])
def test_the_largest_weight_and_value_leave_predictions_finite(name):
    model = sl.Learner(optimizer=name, bits=10)
    model.learn(text(*["1 1e9 |n x:1e12", "0 1e9 |n x:1e12 z"] * 200))
    assert np.isfinite(model.predict(text("|n x", "|n z"))).all()


def test_a_word_repeated_a_thousand_times_stays_stable():
    lines = [f"{y} |t {'spam ' * 1000} w{y}" for y in [0, 1] * 200]
    model = sl.Learner(bits=12)
    assert model.learn(text(*lines)).log_loss < 0.3


def test_divergence_is_an_error_and_is_never_saved(tmp_path):
    model = sl.Learner(loss="squared", optimizer="sgd", learning_rate=1, bits=10)
    with pytest.raises(sl.DataError, match=r"line \d+: the model has diverged"):
        model.learn(text(*["1 |n x:1000", "0 |n x:999"] * 500))
    with pytest.raises(sl.DataError, match="diverged"):
        model.save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
