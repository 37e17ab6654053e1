"""--min-count, --minhash and --per, each against the same thing done by hand."""

import io
from collections import Counter

import numpy as np
import pytest

import streamlearn as sl


def zipf_rows(count=1500):
    random = np.random.default_rng(0)
    return [
        {
            "a": f"v{random.zipf(1.4)}",
            "b": f"v{random.zipf(1.4)}",
            "tags": sorted({f"t{k}" for k in random.zipf(1.4, 4)}),
            "click": None if r % 7 == 0 else int(random.integers(2)),
        }
        for r in range(count)
    ]


@pytest.mark.parametrize("space", ["shared", "per-field"])
def test_min_count_equals_replacing_rare_values_by_exact_counts(space):
    seen = Counter()

    def replaced(row, teaches):
        features = {
            "a": [row["a"]],
            "b": [row["b"]],
            "tags": row["tags"],
            "ab": [row["a"] + row["b"]],
        }
        seen.update((field, v) for field, values in features.items() for v in values if teaches)
        kept = {
            f: [v if seen[f, v] >= 3 else "rare" for v in values] for f, values in features.items()
        }
        return kept | {"click": row["click"]}

    rows, common = zipf_rows(), {"bits": 24, "value_scale": "linear"}
    by_hand = sl.Learner(**common)
    expected = by_hand.learn([replaced(row, row["click"] is not None) for row in rows[:1000]])
    sizes = {"field_bits": 20} if space == "per-field" else {}
    model = sl.Learner(min_count=3, crosses="a:b", hash_space=space, **common, **sizes)
    assert model.learn(rows[:1000]).log_loss == pytest.approx(expected.log_loss, rel=1e-5)
    expected = by_hand.predict([replaced(row, False) for row in rows])
    np.testing.assert_allclose(model.predict(rows), expected, atol=1e-5)


def test_per_equals_a_copy_of_each_feature_for_each_task():
    rows = [row | {"task": r % 3 + 4} for r, row in enumerate(zipf_rows(500))]

    def copied(row):
        copies = [f"{row['task']} {v}" for v in ["a" + row["a"], "b" + row["b"], *row["tags"]]]
        return row | {"copies": copies}

    by_hand, model = sl.Learner(bits=24, categorical="task"), sl.Learner(bits=24, per="task")
    by_hand.learn(map(copied, rows))
    model.learn(rows)
    np.testing.assert_allclose(model.predict(rows), by_hand.predict(map(copied, rows)), atol=1e-5)


@pytest.mark.parametrize("form", ["lists", "text", "vw"])
def test_minhash_equals_learning_from_the_expansion(form):
    rows = [row for row in zipf_rows(400) if row["click"] is not None]
    sets, labels = [row["tags"] for row in rows], [row["click"] for row in rows]
    expansion = sl.BBitMinHash(k=20, b=3, seed=5).transform(sets)
    by_hand = sl.Learner(bits=24)
    by_hand.learn(expansion, labels)

    def data():
        if form == "vw":
            return io.StringIO("".join(f"{r['click']} |tags {' '.join(r['tags'])}\n" for r in rows))
        join = " ".join if form == "text" else list
        return [{"tags": join(row["tags"]), "click": row["click"]} for row in rows]

    model = sl.Learner(minhash="tags", minhash_size=20, minhash_bits=3, hash_seed=5, bits=4)
    model.learn(data())
    np.testing.assert_allclose(model.predict(data()), by_hand.predict(expansion), atol=1e-5)


@pytest.mark.parametrize("setting", ["per", "minhash"])
def test_an_unknown_field_is_an_error(setting):
    with pytest.raises(sl.UsageError, match="did you mean 'tags'"):
        sl.Learner(bits=8, **{setting: "tag"}).learn(zipf_rows(20))
