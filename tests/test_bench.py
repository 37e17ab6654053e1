import json
import subprocess
import sys

import pytest

from bench.checks import Memory, Speed
from bench.process import PROJECT, RunFailed, run_python
from bench.programs import READ_JSON, Program, Report, Run, read_vw
from bench.runner import Job, Runner


def stand_in_for_vw(stderr):
    code = f"import sys; print('[error] bad row'); print({stderr!r}, file=sys.stderr)"
    return Program("VW", ("-c", code), read_vw)


class FixedRuns:
    rows = 1000

    def __init__(self, *runs):
        self.runs = iter(runs)

    def measure(self, rows, *jobs):
        return [next(self.runs) for _ in jobs]


def verdicts(case, *runs):
    return [result.met for result in case.check(FixedRuns(*runs)) if result.target]


def test_speed_and_loss_are_held_against_the_peer():
    job = Job(READ_JSON, "jsonl")
    case = Speed(job, job, ratio=7, loss_no_worse=True)
    assert verdicts(case, Run(1, 0, 0.5), Run(7.1, 0, 0.4)) == [True, False]
    assert verdicts(case, Run(1, 0, 0.4), Run(6.9, 0, 0.5)) == [False, True]


def test_memory_must_be_bounded_and_level():
    case = Memory(Job(READ_JSON, "jsonl"))
    assert verdicts(case, Run(1, 200, None), Run(1, 430, None)) == [True, True, False]
    assert verdicts(case, Run(1, 430, None), Run(1, 440, None)) == [True, False, True]


def test_peak_memory_is_each_childs_own():
    # In a fresh process, since children would inherit the test runner's peak.
    code = """
import bench.__main__, bench.process
print([bench.process.run_python(["-c", f"b'x' * {size}"]).peak_mb for size in (200_000_000, 1)])
"""
    launch = ["sh", "-c", '"$0" -c "$1"; exit', sys.executable, code]
    large, small = json.loads(subprocess.check_output(launch, cwd=PROJECT))
    assert 200 < large < 250
    assert small < 50


def test_children_may_write_bytecode(monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    assert run_python(["-c", "import sys; print(sys.dont_write_bytecode)"]).stdout == "False\n"


def test_a_failed_run_stops_with_its_message():
    with pytest.raises(RunFailed, match="status 1:\nno such column"):
        run_python(["-c", "raise SystemExit('no such column')"])


def test_vw_must_have_read_every_row(tmp_path):
    vw = stand_in_for_vw("number of examples = 40\naverage loss = 0.492718")
    assert vw.run(tmp_path, 40).loss == 0.492718
    with pytest.raises(RunFailed, match=r"used 40 of 50 rows:\n\[error\] bad row"):
        vw.run(tmp_path, 50)
    with pytest.raises(RunFailed, match="used 0 of 50 rows"):
        stand_in_for_vw("").run(tmp_path, 50)


def test_jobs_are_warmed_then_alternate_and_share_their_runs(tmp_path):
    order = []

    def job(name):
        def read_report(finished):
            order.append(name)
            return Report(int(finished.stdout))

        count_lines = "import sys; print(len(open(sys.argv[1]).readlines()))"
        return Job(Program(name, ("-c", count_lines), read_report), "tsv")

    a, b, peer = job("a"), job("b"), job("peer")
    runner = Runner(tmp_path / "inputs", rows=20, repeats=2)
    _, first = runner.measure(20, a, peer)
    written = runner.input("tsv", 20).stat().st_mtime_ns
    _, second = runner.measure(20, b, peer)
    assert order == ["a", "peer"] * 3 + ["b"] * 3
    assert first == second
    assert runner.input("tsv", 20).stat().st_mtime_ns == written
