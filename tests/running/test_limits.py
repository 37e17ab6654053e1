import gzip
import io
import resource

import pytest

import streamlearn as sl
from streamlearn import limits
from streamlearn.errors import DataError
from tests.running.support import SMALL, capped, rows
from tests.support import run

CAP = capped(resource.RLIMIT_DATA, 1 << 30)


@pytest.mark.parametrize("rows_before", [0, 100])
def test_an_endless_line_is_refused_under_a_memory_cap(rows_before, here):
    four_gib = gzip.compress(b"x" * (1 << 22)) * 1024
    (here / "log.gz").write_bytes(gzip.compress(rows(0, rows_before)) + four_gib)
    done = run("train", "log.gz", *SMALL, "--threads", 2, status=1, **CAP)
    assert f"line {rows_before + 1}: the line is longer than the limit of 16 MiB" in done.stderr


def test_the_line_limit_is_exact():
    longest = rows(0, 100) + b"1 |a ".ljust(limits.LINE_BYTES, b"x")
    assert sl.Learner(bits=10).learn(io.BytesIO(longest + b"\n")).rows == 101
    with pytest.raises(DataError, match="line 101: the line is longer"):
        sl.Learner(bits=10).learn(io.BytesIO(longest + b"x\n"))


def test_a_table_beyond_a_memory_cap_is_refused(here):
    done = run("train", "log.vw", "--bits", 26, status=2, **CAP)
    assert "needs 2.0 GiB" in done.stderr and "lower --bits" in done.stderr


def test_too_many_columns_are_refused_under_a_memory_cap():
    width = limits.COLUMNS + 1
    table = (
        "click," + ",".join(f"f{k}" for k in range(1, width)) + "\n" + "1," * (width - 1) + "1\n"
    )
    done = run("train", *SMALL, stdin=table, status=1, **CAP)
    assert "100,001 columns; the limit is 100,000" in done.stderr


def test_endless_depth_and_endless_crosses_are_bad_rows_under_a_memory_cap():
    deep = '{"click":1,"a":' + "[" * 5_000_000 + "\n"
    done = run("train", *SMALL, stdin='{"click":1,"a":1}\n{"click":0,"a":2}\n' + deep, **CAP)
    assert "line 3: the JSON is nested more than 64 deep" in done.stderr
    wide = "1 |a " + " ".join(f"w{k}" for k in range(500_000)) + "\n"
    done = run("train", *SMALL, "--cross", "a:a:a", stdin="1 |a x\n0 |a y\n" + wide, **CAP)
    assert "line 3: crosses give over 1,048,576 features" in done.stderr
