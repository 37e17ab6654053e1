"""The programs under test: how each is called, and how its report is read."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench.process import Finished, RunFailed, run_python


class Report(NamedTuple):
    """What a program says it did."""

    rows: int
    loss: float | None = None


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    loss: float | None


class Program(NamedTuple):
    name: str
    arguments: tuple[str, ...]  # the interpreter's; the input's path follows them
    read_report: Callable[[Finished], Report]

    def run(self, path: Path, rows: int, flags: str = "", **variables: str) -> Run:
        """Run on a file, and fail unless all of its `rows` were used."""
        arguments = [*self.arguments, str(path), *flags.split()]
        finished = run_python(arguments, **variables)
        report = self.read_report(finished)
        # VW ends with status 0 after a fatal data error; only its count gives that away.
        if report.rows != rows:
            problem = f"used {report.rows:,} of {rows:,} rows"
            raise RunFailed(arguments, problem, finished.stdout + finished.stderr)
        return Run(finished.seconds, finished.peak_mb, report.loss)


def read_streamlearn(finished: Finished) -> Report:
    summary = json.loads(finished.stdout)
    return Report(summary["rows"], summary["log_loss"])


def read_vw(finished: Finished) -> Report:
    rows = re.search(r"^number of examples = (\d+)$", finished.stderr, re.MULTILINE)
    loss = re.search(r"^average loss = ([\d.]+)$", finished.stderr, re.MULTILINE)
    return Report(int(rows[1]), float(loss[1])) if rows and loss else Report(rows=0)


STREAMLEARN = Program(
    "streamlearn", ("-m", "streamlearn", "train", "--json", "--quiet"), read_streamlearn
)
VW = Program("VW", ("-m", "vowpalwabbit", "--loss_function", "logistic", "-d"), read_vw)
READ_JSON = Program(
    "read_json",
    ("-c", "import sys, pyarrow.json; print(len(pyarrow.json.read_json(sys.argv[1])))"),
    lambda finished: Report(int(finished.stdout)),
)
