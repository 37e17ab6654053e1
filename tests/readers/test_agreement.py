"""The same rows give the same bits, however they arrive."""

import datetime as dt
import io
import json
import random

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import streamlearn as sl
from tests.readers.reading import features

SETTINGS = {"bits": 12, "numeric": "price", "text": "query", "categorical": "zip", "weight": "w"}


def make_row(rng):
    cells = {
        "site": rng.choice(["a", "b,c", 'say "hi"', "é", "007", "two\nlines"]),
        "count": int(rng.paretovariate(0.5)) % 10**9 - 2,
        "share": rng.random(),
        "mobile": rng.random() < 0.5,
        "seen": dt.datetime(2024, 1, rng.randint(1, 3), rng.randrange(2)),
        "price": round(rng.gauss(0, 9), 2),
        "query": " ".join(rng.choices(["red", "Red", "shoes"], k=3)),
        "zip": rng.randrange(5),
        "w": rng.choice([0.1, 2.0]),
    }
    cells = {name: None if rng.random() < 0.1 else cell for name, cell in cells.items()}
    return {"click": rng.randrange(2), **cells}


ROWS = [make_row(random.Random(seed)) for seed in range(300)]


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=70)
    return io.BytesIO(file.getvalue())


def json_lines(table):
    return io.StringIO("\n".join(json.dumps(row, default=str) for row in table.to_pylist()))


FORMS = {
    "pandas csv": lambda table: io.StringIO(table.to_pandas().to_csv()),
    "polars csv": lambda table: io.StringIO(pl.from_arrow(table).write_csv()),
    "tsv": lambda table: io.StringIO(table.to_pandas().to_csv(sep="\t", index=False)),
    "semicolons": lambda table: io.StringIO(table.to_pandas().to_csv(sep=";", decimal=",")),
    "json lines": json_lines,
    "parquet": parquet,
    "pandas": lambda table: table.to_pandas(),
    "polars": pl.from_arrow,
    "arrow": lambda table: pa.Table.from_batches(table.to_batches(7)),
    "duckdb": duckdb.from_arrow,
    "dicts": lambda table: table.to_pylist(),
}


def trained(data, y=None, **settings):
    model = sl.Learner(**settings)
    model.learn(data, y)
    return model


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("more", [{}, {"crosses": ["site:count"], "hash_space": "per-field"}])
def test_every_form_in_any_column_order_and_case(form, more):
    table = pa.Table.from_pylist(ROWS)
    wanted = trained(table, **SETTINGS, **more).predict(table)
    names = random.Random(form).sample(table.column_names, table.num_columns)
    other = table.select(names).rename_columns([name.upper() for name in names])
    model = trained(FORMS[form](other), **SETTINGS, **more)
    assert len(set(wanted)) > 250
    assert model.predict(FORMS[form](other)).tolist() == wanted.tolist()


@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array"])
def test_a_sparse_matrix_equals_libsvm_and_vw_text(kind):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(50, 12)) * (rng.random((50, 12)) < 0.3)
    dense[3, 4], dense[5] = 1e-60, 0
    y = rng.integers(2, size=50)
    pairs = [" ".join(f"{i}:{x}" for i, x in enumerate(row) if x) for row in dense]
    matrix = getattr(scipy.sparse, kind)(dense)
    wanted = trained(matrix, y, bits=12).predict(matrix)
    for bar in "", "| ":
        text = "".join(f"{label} {bar}{line}\n" for label, line in zip(y, pairs, strict=True))
        assert features(text.encode()) == features(matrix)
        assert trained(io.StringIO(text), bits=12).predict(matrix).tolist() == wanted.tolist()


@pytest.mark.parametrize("dense", [[1.0, 2.0], [[1j, 2]]])
def test_a_sparse_vector_or_complex_matrix_is_refused(dense):
    with pytest.raises(sl.UsageError, match="two dimensions and hold real numbers"):
        features(scipy.sparse.coo_array(np.array(dense)))


def test_a_bad_entry_spoils_only_its_row_of_a_matrix():
    matrix = scipy.sparse.csr_array([[1, 0], [0, 0], [np.nan, 1], [0, 1e15], [0, 2]])
    assert [row == "bad" for row in features(matrix)] == [False, False, True, True, False]


@pytest.mark.parametrize(
    "spell",
    [
        list,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        lambda y: np.array(y, bool),
        lambda y: 2.0 * np.array(y) - 1,
        lambda y: pd.Series(y, dtype="category"),
        lambda y: [str(label) for label in y],
    ],
)
def test_y_stands_for_the_label_column(spell):
    table, y = pa.Table.from_pylist(ROWS), spell([row["click"] for row in ROWS])
    wanted = trained(table, bits=12).predict(table).tolist()
    for data in table.drop_columns("click"), table, ROWS:  # a label left in must not leak
        assert trained(data, y, bits=12, block_size=2000).predict(table).tolist() == wanted


@pytest.mark.parametrize("count", [299, 301])
@pytest.mark.parametrize("form", [list, iter, pa.Table.from_pylist])
def test_y_of_another_length_is_refused(form, count):
    with pytest.raises(sl.DataError, match=f"y has {count} labels"):
        trained(form(ROWS), [0, 1] * 149 + [1] * (count - 298), bits=8)
