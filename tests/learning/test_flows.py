"""The importance-invariant steps, and the losses that only `invariant` and `ftrl` learn."""

import io

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import streamlearn as sl
from streamlearn.compiled import kernel
from streamlearn.learning import losses


@kernel
def flow(loss, score, label, time):
    return losses.flow(loss, score, label, time)


@kernel
def slope_of(loss, score, label):
    return losses.slope(loss, score, label)


@pytest.mark.parametrize("name", losses.LOSSES)
def test_a_flow_solves_the_descent_equation(name):
    loss = losses.LOSSES[name]
    has_kink = name in ("hinge", "quantile")
    for label in 0.0, 1.0:
        for score in -8.0, -0.4, 0.3, 2.5:
            for time in 1e-7, 0.09, 0.7, 30.0:
                if has_kink:
                    slope = slope_of(loss, score, label)
                    expected = np.sign(-slope) * min(abs(slope) * time, loss.reach(score, label))
                else:

                    def downhill(_, moved, label=label, score=score):
                        return -slope_of(loss, score + moved[0], label)

                    expected = solve_ivp(downhill, (0, time), [0], rtol=1e-8, atol=1e-18).y[0, -1]
                assert flow(loss, score, label, time) == pytest.approx(expected, rel=5e-5)


def grouped(labels_of_groups):
    rows = zip(*labels_of_groups, strict=True)
    return io.StringIO("".join(f"{y} |g {k}\n" for row in rows for k, y in enumerate(row)))


def test_quantile_loss_finds_each_groups_quantile():
    draw = np.random.default_rng(0)
    model = sl.Learner(loss="quantile", quantile_tau=0.9, learning_rate=0.15, bits=8)
    model.learn(grouped([draw.normal(0, 1, 20_000), draw.normal(3, 2, 20_000)]))
    found = model.predict(io.StringIO("|g 0\n|g 1\n"))
    np.testing.assert_allclose(found, [1.2816, 3 + 2 * 1.2816], atol=0.2)


def test_poisson_loss_finds_each_groups_mean_and_takes_no_negative_count():
    draw = np.random.default_rng(0)
    model = sl.Learner(loss="poisson", bits=8)
    model.learn(grouped([draw.poisson(0.5, 5000), draw.poisson(12, 5000)]))
    np.testing.assert_allclose(model.predict(io.StringIO("|g 0\n|g 1\n")), [0.5, 12], rtol=0.15)
    with pytest.raises(sl.DataError, match="negative"):
        model.learn_one({"g": 1}, -1)
