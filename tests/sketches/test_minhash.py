import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import streamlearn as sl


@pytest.mark.parametrize("b", [1, 2, 4, 8])
@pytest.mark.parametrize(("size", "shared"), [(3, 1), (40, 0), (40, 30), (400, 130)])
def test_the_estimate_has_the_bias_and_variance_of_theory(b, size, shared):
    pairs, k, hasher = 1500, 64, sl.BBitMinHash(64, b, seed=size)
    starts = np.arange(pairs)[:, None] * 1000 + np.arange(size)
    first, second = (hasher.signatures(rows.tolist()) for rows in (starts, starts + size - shared))
    estimates, truth = hasher.jaccard(first, second), shared / (2 * size - shared)
    agreement = truth + (1 - truth) / 2**b
    variance = agreement * (1 - agreement) / k / (1 - 2.0**-b) ** 2
    assert abs(estimates.mean() - truth) < 4 * np.sqrt(variance / pairs)
    assert estimates.var() == pytest.approx(variance, rel=0.2)


@pytest.mark.parametrize(("k", "b"), [(1, 1), (3, 2), (33, 5), (256, 8), (10, 16)])
def test_signatures_are_packed_and_agree_with_the_expansion(k, b):
    sets = [{f"t{(3 * r + i) % 17}" for i in range(r + 1)} for r in range(9)]
    hasher = sl.BBitMinHash(k, b)
    signatures, expansion = hasher.signatures(sets), hasher.transform(sets)
    assert (signatures.shape, expansion.shape) == ((9, -(-k * b // 8)), (9, k * 2**b))
    bits = np.unpackbits(signatures, axis=1, count=k * b, bitorder="little").reshape(9, k, b)
    assert (expansion.indices.reshape(9, k) == bits @ 2 ** np.arange(b) + np.arange(k) * 2**b).all()
    agreement = (expansion @ expansion.T).toarray() / k
    estimates = hasher.jaccard(signatures[:, None], signatures[None])
    np.testing.assert_allclose(estimates, (agreement - 2.0**-b) / (1 - 2.0**-b))


def test_tokens_may_be_empty_or_hold_any_byte():
    hasher = sl.BBitMinHash()
    for sets in [["a\0b", "c"], ["a", "b"]], [[""], [], ["", "é"]]:
        assert (hasher.signatures(sets) == hasher.signatures(pa.array(sets))).all()


def test_the_empty_token_is_an_element_like_any_other():
    hasher = sl.BBitMinHash(2048)
    a, b = hasher.signatures([["a", "b", "c", ""], ["a", "b", "c"]])
    assert hasher.jaccard(a, b.tobytes()) == pytest.approx(0.75, abs=0.04)


def test_inputs_that_would_be_misread_are_refused():
    with pytest.raises(sl.DataError, match="sparse matrix"):
        sl.BBitMinHash().signatures(np.eye(4, dtype=int))
    with pytest.raises(sl.DataError, match="one of its columns"):
        sl.BBitMinHash(words=1).signatures(pd.DataFrame({"text": ["a b", "c"]}))


def test_the_worked_example():
    assert sl.BBitMinHash(k=3, b=2).columns([12013, 25964, 20191]).tolist() == [1, 4, 11]


def test_every_form_of_sets_gives_one_signature():
    random = np.random.default_rng(0)
    sets = [random.choice(50, random.integers(6), replace=False).tolist() for _ in range(5000)]
    matrix = sparse.lil_matrix((len(sets), 50))
    for row, its in enumerate(sets):
        matrix[row, its] = 1
    hasher = sl.BBitMinHash(32, 4)
    forms = [
        map(set, sets),
        [set(map(str, its)) for its in sets],
        [[*map(str, its[::-1]), *its, None] for its in sets],
        [[*map(str, its), None] for its in sets],
        list(map(np.array, sets)),
        pa.array([None, *sets]).slice(1),
        pd.Series(sets),
        pl.Series(sets, dtype=pl.List(pl.Int64)),
        matrix,
    ]
    for form in forms:
        assert (hasher.signatures(form) == hasher.signatures(sets)).all()


@pytest.mark.parametrize(("unit", "n"), [("words", 1), ("words", 3), ("characters", 4)])
def test_shingles_estimate_the_exact_jaccard(unit, n):
    words = np.random.default_rng(1).choice(["Größe", "a", "CAT", "sat", "on", "the", "mat"], 300)
    texts = [" ".join(words[:200]), ", ".join(words[100:]), "cat", "cat"]

    def shingles(text):
        units = re.findall(r"\w+", text.lower()) if unit == "words" else text
        return {tuple(units[at : at + n]) for at in range(max(len(units) - n + 1, 1))}

    hasher = sl.BBitMinHash(4096, 8, **{unit: n})
    signatures, exact = hasher.signatures(texts), list(map(shingles, texts))
    for i, j in (0, 1), (0, 2), (2, 3):
        truth = len(exact[i] & exact[j]) / len(exact[i] | exact[j])
        assert hasher.jaccard(signatures[i], signatures[j]) == pytest.approx(truth, abs=0.03)


def test_the_empty_set_is_like_itself_and_unlike_any_other():
    for hasher, sets in (
        (sl.BBitMinHash(b=1), [[], None, ["a"]]),
        (sl.BBitMinHash(words=2), ["?", None, "a"]),
    ):
        empty, null, other = hasher.signatures(sets)
        assert not empty.any()
        assert (hasher.jaccard(empty, null), hasher.jaccard(empty, other)) == (1, 0)
        assert hasher.transform(sets).getnnz(axis=1).tolist() == [0, 0, 256]
        assert hasher.signatures([]).shape == (0, len(empty))


def test_signatures_of_other_hashers_are_refused():
    hasher = sl.BBitMinHash(64, 4)
    mine = hasher.signatures([["a"]])[0]
    for other in sl.BBitMinHash(64, 4, seed=1), sl.BBitMinHash(32, 8), sl.BBitMinHash(16, 4):
        theirs = pickle.loads(pickle.dumps(other.signatures([["a"]])))[0]
        with pytest.raises(sl.UsageError, match="cannot compare"):
            hasher.jaccard(mine, theirs)
    with pytest.raises(sl.DataError, match="not signatures"):
        hasher.jaccard(mine, np.zeros(8, np.uint8))
    with pytest.raises(sl.DataError, match="words=N"):
        hasher.signatures(["a text"])
