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
