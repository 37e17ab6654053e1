from collections import Counter

import pytest

from data_gen import Log, write
from tests import support


@pytest.mark.parametrize("format", ["csv", "vw", "jsonl", "parquet"])
def test_heavy_hitters_equal_exact_counts_within_the_bound(format, tmp_path):
    write(Log(), 20_000, format, tmp_path / "log")
    options = "--columns", "c3,i2", "--top", 5, "--epsilon", 0.002, "--block-size", 500_000
    found = support.summary("count", tmp_path / "log", *options)
    assert (found["rows"], list(found["columns"])) == (20_000, ["c3", "i2"])
    for name, its in found["columns"].items():
        exact = Counter(map(str, Log().table(20_000)[name].drop_null().to_pylist()))
        assert its["total"] == exact.total()
        assert its["error_bound"] <= 0.002 * exact.total()
        assert {entry["value"] for entry in its["top"]} == {
            value for value, _ in exact.most_common(5)
        }
        for entry in its["top"]:
            assert 0 <= entry["count"] - exact[entry["value"]] <= its["error_bound"]


def test_labels_words_and_bad_rows():
    rows = "click,body\n1,Hi there\n0,hi \x1b[2J\n0,a,b\n0,HI hi\n"
    found = support.summary("count", "--text", "body", "--top", 1, stdin=rows)
    assert found["skipped"] == 1
    tops = {name: its["top"] for name, its in found["columns"].items()}
    assert tops == {"body": [{"value": "hi", "count": 3}], "click": [{"value": "0", "count": 2}]}
    table = support.run("count", "--columns", "BODY", stdin=rows).stdout
    assert "too high" in table
    assert "hi \\x1b[2J" in table


def test_an_unknown_column_is_an_error_that_suggests_the_right_one():
    for rows in "site,ad\na,b\n", "1 |site a\n":
        assert "'site'?" in support.run("count", "--columns", "sight", stdin=rows, status=2).stderr
