import io
import itertools

import numpy as np
import pytest

import streamlearn as sl

FIELDS = "abcde"


def sample(seed, rows=60):
    """Rows of {field: {name: value}}; field e first appears late."""
    random = np.random.default_rng(seed)
    return [
        {
            field: {
                f"v{k}": round(random.uniform(0.5, 1), 2)
                for k in random.choice(4, random.integers(4), replace=False)
            }
            for field in random.permutation(list(FIELDS))
            if field != "e" or row > 20
        }
        for row in range(rows)
    ]


def crossed_by_hand(row, crosses):
    """Every set of features whose fields fit one of the crosses."""
    features = sorted((field, name, x) for field, its in row.items() for name, x in its.items())
    made = {}
    for cross in crosses:
        named = sorted(field for field in cross if field != "*")
        for chosen in itertools.combinations(features, len(cross)):
            others = [field for field, _, _ in chosen if field not in named]
            if [f for f, _, _ in chosen if f in named] == named and len(set(others)) == len(others):
                made["+".join(f + name for f, name, _ in chosen)] = np.prod([x for *_, x in chosen])
    return row | {"crossed": made}


def as_vw(rows):
    def section(field, features):
        return f"|{field} " + " ".join(f"{name}:{x}" for name, x in features.items())

    lines = (
        f"{r % 2} " + " ".join(itertools.starmap(section, row.items()))
        for r, row in enumerate(rows)
    )
    return io.StringIO("\n".join(lines))


@pytest.mark.parametrize(
    "crosses",
    ["ab", "ba ab", "aa", "abc", "aab", "a*", "**", "** ab a*", "***", "ad ae b*", "abcde", "cc*"],
)
@pytest.mark.parametrize("space", ["shared", "per-field"])
def test_crosses_equal_features_made_by_hand(crosses, space):
    rows, crosses = sample(0), [tuple(cross) for cross in crosses.split()]
    settings = {"optimizer": "sgd", "learning_rate": 0.02, "bits": 28, "loss": "hinge"}
    by_hand = sl.Learner(**settings)
    by_hand.learn(as_vw([crossed_by_hand(row, crosses) for row in rows]))
    expected = by_hand.predict(as_vw([crossed_by_hand(row, crosses) for row in rows]))
    model = sl.Learner(crosses=crosses, hash_space=space, block_size=4000, **settings)
    model.learn(as_vw(rows))
    np.testing.assert_allclose(model.predict(as_vw(rows)), expected, atol=1e-5)


def test_a_cross_learns_what_no_linear_model_can():
    rows = [{"Site": a, "ad": b, "click": a != b} for a in "xy" for b in "xy"] * 200
    np.random.default_rng(0).shuffle(rows)
    assert sl.Learner(bits=12).learn(rows).log_loss > 0.65
    assert sl.Learner(bits=12, crosses="site:AD").learn(rows).log_loss < 0.1


@pytest.mark.parametrize("text", ["click,site,ad\n1,a,b\n0,c,d\n", "1 |site a |ad b\n0 |site c\n"])
def test_an_unknown_field_is_an_error_that_suggests_the_right_one(text):
    with pytest.raises(sl.UsageError, match="no field 'sight'; did you mean 'site'"):
        sl.Learner(bits=8, crosses="sight:ad").learn(io.StringIO(text))


def test_crosses_that_can_give_nothing_are_errors():
    with pytest.raises(sl.UsageError, match="gives no features"):
        sl.Learner(bits=8, crosses="a:click").learn(io.StringIO("click,a\n1,x\n0,y\n"))
    with pytest.raises(sl.UsageError, match="name it twice"):
        sl.Learner(bits=8, crosses="*:*").learn(io.StringIO("1 |a x y\n0 |a y z\n"))


def test_too_many_crosses_and_too_large_a_product_make_bad_rows():
    words = " ".join(f"w{k}" for k in range(2000))
    lines = ["1 |a x y", "0 |a y z", "1 |a x z", f"1 |a {words}", "1 |a x:1e7 y:1e7"]
    metrics = sl.Learner(bits=8, crosses="a:a", optimizer="adagrad").learn(
        io.StringIO("\n".join(lines))
    )
    assert (metrics.rows, len(metrics.skipped_by_reason)) == (3, 2)


def test_wildcards_over_too_many_fields_are_refused():
    row = {f"f{k}": 1 for k in range(500)}
    with pytest.raises(sl.UsageError, match="passes the limit"):
        sl.Learner(bits=8, crosses="*:*:*").learn_one(row, 1)
