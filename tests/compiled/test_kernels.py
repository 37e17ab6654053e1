import ast
import collections
import os

import numpy as np
import pytest

from data_gen import Log, write
from streamlearn.compiled import functions, kernel, tables
from streamlearn.compiled.memory import load, load_word, store
from tests import support


@kernel
def exp_and_log2(x, exps, logs):
    for at in range(0, len(x), 8):
        store(exps, at, functions.exp(load(x, at, 8)))
        store(logs, at, functions.log2(load(exps, at, 8)))


@kernel
def read(data, index, way):
    return data[index] if way == 0 else load_word(data, index)


def test_exp_and_log2_are_as_precise_as_float32():
    x = np.linspace(-30, 30, 8000, dtype=np.float32)
    exps, logs = np.empty_like(x), np.empty_like(x)
    exp_and_log2(x, exps, logs)
    np.testing.assert_allclose(exps, np.exp(x.astype(float)), rtol=3e-6)
    np.testing.assert_allclose(logs, np.log2(exps.astype(float)), rtol=3e-7, atol=3e-7)


@pytest.mark.skipif(os.environ["NUMBA_BOUNDSCHECK"] != "1", reason="bounds checks are off")
@pytest.mark.parametrize(("index", "way"), [(16, 0), (-1, 0), (9, 1), (-1, 1)])
def test_bounds_checks_cover_wide_loads_and_negative_indices(index, way):
    assert read(np.zeros(16, np.uint8), 8, way) == 0
    with pytest.raises(IndexError):
        read(np.zeros(16, np.uint8), index, way)


def test_unchecked_kernels_give_the_bits_of_checked_ones(tmp_path):
    write(Log(), 2000, "tsv", tmp_path / "log.tsv")
    for checks in "01":
        environment = support.ENVIRONMENT | {"NUMBA_BOUNDSCHECK": checks}
        support.run("train", tmp_path / "log.tsv", "-o", tmp_path / checks, env=environment)
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()


def test_named_tuples_have_distinct_names():
    """Numba tells them apart by name and fields, and would run one's code for another."""
    classes = collections.Counter(
        (node.name, *(item.target.id for item in node.body if isinstance(item, ast.AnnAssign)))
        for file in (support.ROOT / "streamlearn").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ClassDef) and "NamedTuple" in map(ast.unparse, node.bases)
    )
    assert classes
    assert [name for name, count in classes.items() if count > 1] == []


def test_claiming_pages_changes_nothing_and_used_rows_are_found():
    table = tables.allocate(1 << 18, 8, np.float32, "")
    used = np.arange(0, 1 << 18, 1 << 10, dtype=np.uint32)
    table[8 * used] = np.pi
    table[8 * used + 15] = -1e-40
    before = table.copy()
    tables.Pages(table, 8).claim(np.arange(1 << 18, dtype=np.uint32))
    assert table.tobytes() == before.tobytes()
    found = np.concatenate(tables.used_rows(table.reshape(-1, 8)))
    assert found.tolist() == np.flatnonzero(before.reshape(-1, 8).any(axis=1)).tolist()
