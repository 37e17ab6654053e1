"""--cache_file with the data on stdin, or with no data."""

import os
from pathlib import Path

import pytest

import streamlearn as sl
from bench.vw_agreement import ours
from tests.vw.test_course import CLICKS

PASSES = "--cache_file c --passes 3"


@pytest.fixture
def piped(vw, monkeypatch):
    """The predictions for a text in a pipe; without one, stdin is /dev/null."""

    def run(flags, text=None):
        if text is None:
            source = os.open(os.devnull, os.O_RDONLY)
        else:
            source, sink = os.pipe()
            os.write(sink, text.encode())
            os.close(sink)
        with open(source) as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            assert "warning" not in ours([*flags.split(), "-p", "out"])
        return Path("out").read_text()

    return run


@pytest.mark.parametrize("flags", [PASSES, "--cache_file c -q ab --examples 7"])
def test_a_cache_from_stdin_serves_a_run_without_data(flags, piped, vw):
    assert piped(PASSES, CLICKS) == vw("--passes 3 -p stdout", CLICKS).stdout
    assert piped(flags) == vw(f"{flags} -p stdout").stdout


def test_new_rows_replace_the_cache_but_an_empty_pipe_does_not(piped, vw):
    changed = CLICKS.replace("x1", "x2")
    expected = vw("--passes 3 -p stdout", changed).stdout
    assert piped(PASSES, CLICKS) != piped(PASSES, changed) == expected
    with pytest.raises(sl.UsageError, match="stdin is empty"):
        piped(PASSES, "")
    assert piped(PASSES) == expected


def test_a_cache_that_may_not_fit_is_not_used_alone(piped, vw):
    piped(PASSES, CLICKS)
    with pytest.raises(sl.UsageError, match="cannot stand for the data"):
        piped(f"{PASSES} --hash all")
    vw(PASSES, CLICKS)
    with pytest.raises(sl.UsageError, match="cannot stand for the data"):
        piped(PASSES)


def test_stdin_does_not_overwrite_another_kind_of_file(piped):
    Path("c").write_text("precious")
    with pytest.raises(sl.UsageError, match="would be overwritten"):
        piped(PASSES, CLICKS)
    assert Path("c").read_text() == "precious"


def test_examples_and_passes_read_the_input_once(piped, vw):
    flags = "--passes 2 --examples 20"
    expected = piped(flags, CLICKS)
    assert len(expected.splitlines()) == 40
    assert vw(f"{flags} -c -p stdout", CLICKS * 3000).stdout == expected


def test_a_run_that_fails_leaves_no_cache_of_stdin(piped):
    with pytest.raises(sl.DataError, match="no labelled row"):
        piped(f"{PASSES} -f model", "|a x\n")
    assert not Path("c").exists()
