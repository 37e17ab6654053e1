"""Single rows against the same rows as a JSON lines file, which Python's own encoder writes."""

import collections
import copy
import datetime
import io
import json
import math
import pickle
import random
import sys

import numpy as np
import pytest

import streamlearn as sl
from streamlearn.readers.dicts import DictReader

PLAIN = [
    *(None, True, False, 0, -1, 7, 10**8, -(2**63), 2**63 - 1, 0.0, -0.0, 2.5, 3.0, 1e-7, 1e22),
    *(math.nan, "", " a ", "7", "nan", "naïve ☃ 😀", "tab\there", "nul\0", "x" * 70, "{a:[1,2]}"),
    *([], ["a", "b", "a"], [1, 2.5, None, True]),
]
OTHERS = [2**64, math.inf, 'say "hi"', "back\\slash", "two\nlines", {"in": 1}, [[1], [2]], (1, 2)]


def as_file(rows):
    return io.StringIO("".join(json.dumps(row) + "\n" for row in rows))


def stored(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


def odd_rows(values, count):
    chance = random.Random(1)
    names = ["a", "B", " c", "a long name of a field", "ключ", "words"]
    return [
        {name: chance.choice(values) for name in chance.sample(names, chance.randint(0, 6))}
        | {"x": chance.choice([None, 0, 0.5, -40, [1, 300.5]]), "w": chance.choice([None, 0, 2.5])}
        | {"click": chance.choice([0, 1, -1, True, "0"])}
        for _ in range(count)
    ]


@pytest.mark.parametrize("values", [PLAIN, PLAIN + OTHERS], ids=["plain", "any"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"crosses": "*:*"}, {"hash_space": "per-field", "field_bits": 5, "crosses": "a:b:x"}],
    ids=["linear", "pairs", "per-field"],
)
def test_every_value_gives_the_model_and_predictions_of_a_file(values, settings):
    rows = odd_rows(values, 400)
    roles = {"label": "click", "numeric": "x", "text": "words", "weight": "w"}
    bulk, single, listed = (sl.Learner(bits=12, **roles, **settings) for _ in range(3))
    bulk.learn(as_file(rows))
    listed.learn(rows)
    for row in rows:
        single.learn_one(row)
        single.predict_one(row)  # which must change nothing, and must follow a growing table
    assert stored(single) == stored(listed) == stored(bulk)
    assert [single.predict_one(row) for row in rows] == bulk.predict(as_file(rows)).tolist()


@pytest.mark.parametrize(
    "settings",
    [{"factors": 2, "factor_bits": 10}, {"keep_negatives": 0.5}, {"positive": "0"}],
    ids=str,
)
def test_rarer_settings_agree_with_bulk_too(clicks, settings):
    rows, labels = clicks
    bulk, single = (sl.Learner(bits=12, **settings) for _ in range(2))
    bulk.learn(rows, labels)
    for row, label in zip(rows, labels, strict=True):
        single.learn_one(row, label)
    assert [single.predict_one(row) for row in rows] == bulk.predict(rows).tolist()


def test_usual_rows_stay_off_the_general_path(clicks, monkeypatch):
    rows, labels = clicks
    model = sl.Learner(bits=12, crosses="c1:c2")
    model.learn(rows, labels)
    monkeypatch.delattr(DictReader, "batch")
    for row, label in zip(rows, np.array(labels), strict=True):
        assert 0 < model.predict_one(row | {"new": datetime.date(2020, 1, 2)}) < 1
        model.learn_one(collections.OrderedDict(row), label, weight=2)
    assert model.rows_learned == 2 * len(rows)


def test_rows_of_every_length_fit_or_grow_the_buffers():
    model = sl.Learner(bits=10, text="t")
    rows = [{"t": "a " * size, "n": [-(2**62)] * (size % 7)} for size in range(1900, 2060)]
    rows += [{"t": "b " * 50_000}, {f"k{k}": k for k in range(3000)}, {}]
    model.learn(as_file([row | {"click": len(row) % 2} for row in rows]))
    assert [model.predict_one(row) for row in rows] == model.predict(as_file(rows)).tolist()


def test_reading_a_row_leaks_no_object():
    model, row = sl.Learner(bits=8), {"a": 0.25, "b": ["x", 1.5], "c": 10**12}
    model.learn_one(row, 1)
    model.predict_one(row)
    before = sys.getallocatedblocks()
    for _ in range(2000):
        model.predict_one(row)
    assert sys.getallocatedblocks() - before < 100


def test_weights_given_apart_equal_a_weight_column(clicks):
    rows, labels = clicks
    weights = np.arange(len(rows)) % 4 / 2
    column = sl.Learner(bits=12, weight="w")
    column.learn([row | {"w": w} for row, w in zip(rows, weights, strict=True)], labels)
    bulk, single = sl.Learner(bits=12), sl.Learner(bits=12)
    bulk.learn(rows, labels, weights=weights)
    for row, label, weight in zip(rows, labels, weights, strict=True):
        single.learn_one(row, label, weight)
    assert bulk.predict(rows).tolist() == single.predict(rows).tolist()
    assert bulk.predict(rows).tolist() == column.predict(rows).tolist()
    with pytest.raises(sl.UsageError, match="weight column"):
        column.learn_one(rows[0], 1, 2.0)
    with pytest.raises(sl.DataError, match="3 weights"):
        bulk.learn(rows, labels, weights=[1, 2, 3])


def test_a_bad_row_after_good_ones_raises_and_teaches_nothing():
    model, good = sl.Learner(bits=8, numeric="x", label="click"), {"x": 1, "a": "b"}
    for _ in range(3):
        model.learn_one(good, 1)
    before = stored(model)
    for label in 7, math.nan, math.inf, 10**400, "maybe", None:
        with pytest.raises(sl.DataError, match="label"):
            model.learn_one(good, label)
    for weight in -1, math.nan, "2":
        with pytest.raises(sl.DataError, match="weight"):
            model.learn_one(good, 1, weight)
    for row in {"x": "many"}, {"x": 1e30}, {"a": 1, "A": 2}, [good], "a", None, {"a": object()}:
        with pytest.raises(sl.DataError):
            model.learn_one(row, 1)
        with pytest.raises(sl.DataError):
            model.predict_one(row)
    assert stored(model) == before


def test_divergence_is_an_error_and_is_not_saved():
    model = sl.Learner(bits=8, loss="squared", optimizer="sgd", learning_rate=100, numeric="x")
    with pytest.raises(sl.DataError, match="diverged"):
        for _ in range(100):
            model.learn_one({"x": 100}, 1)
    with pytest.raises(sl.DataError, match="diverged"):
        model.predict_one({"x": 100})
    with pytest.raises(sl.DataError, match="diverged"):
        stored(model)


def test_a_column_counts_from_the_row_that_first_teaches_it():
    import pyarrow as pa

    model, row = sl.Learner(bits=10), {"a": "x", "b": "y"}
    model.learn(pa.table({"a": ["x", "z"], "click": [1, 0]}))
    assert model.predict_one(row) == model.predict_one({"a": "x"})
    model.learn_one(row, 1)
    assert model.predict_one(row) == model.predict([row])[0] != model.predict_one({"a": "x"})


def test_copies_go_their_own_way(clicks):
    rows, labels = clicks
    model = sl.Learner(bits=10)
    model.learn_one(rows[0], labels[0])
    before = model.predict_one(rows[1])
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert twin.predict_one(rows[1]) == before
        twin.learn_one(rows[1], 1)
        assert twin.predict_one(rows[1]) > before == model.predict_one(rows[1])


def test_a_row_that_fails_halfway_through_its_new_names_leaves_no_trace():
    fresh, model = (sl.Learner(bits=10, hash_space="per-field", field_bits=4) for _ in range(2))
    wide = {f"k{k}": k for k in range(50)}
    for learner in fresh, model:
        learner.learn_one({"a": 1, "click": 1})
    with pytest.raises(sl.UsageError, match="could be any of"):
        model.learn_one(wide | {"target": 0, "click": 1})
    for learner in fresh, model:
        learner.learn_one(wide | {"click": 0})
    assert stored(model) == stored(fresh)
