"""The kinds of case. Each takes its measurements and holds them against its target."""

import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from bench.process import PROJECT, run_python
from bench.programs import STREAMLEARN, Run
from bench.runner import Job, Runner

PUBLIC_DATA = Path(os.environ.get("STREAMLEARN_DATA", PROJECT.parent / "shared" / "data"))
TABLE_MB = 2**22 * 32 / 1e6


class Result(NamedTuple):
    measured: str
    target: str = ""
    met: bool | None = None  # None where there is no target

    def line(self, name: str, name_width: int, width: int) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"{name:<{name_width}} {self.measured:<{width}} {self.target:<10} {verdict}".rstrip()


class Case(Protocol):
    def check(self, runner: Runner) -> Iterator[Result]: ...


def _describe(job: Job, run: Run) -> Result:
    loss = "" if run.loss is None else f"  loss {run.loss:.5f}"
    return Result(f"{job.program.name:<11} {run.seconds:7.2f} s {run.peak_mb:6.0f} MB{loss}")


def _at_most(seconds: float, limit: float, what: str) -> Result:
    return Result(f"{what} {seconds:.2f} s", f"<= {limit:g} s", seconds <= limit)


class Speed(NamedTuple):
    """Our speed as a multiple of a peer's, on one row in `divisor`."""

    ours: Job
    peer: Job
    ratio: float
    divisor: int = 1
    loss_no_worse: bool = False

    def check(self, runner: Runner) -> Iterator[Result]:
        rows = runner.rows // self.divisor
        ours, peer = runner.measure(rows, self.ours, self.peer)
        yield _describe(self.ours, ours)
        yield _describe(self.peer, peer)
        ratio = peer.seconds / ours.seconds
        yield Result(
            f"{ratio:.2f}x the speed on {rows:,} rows", f">= {self.ratio:.3g}x", ratio >= self.ratio
        )
        if self.loss_no_worse:
            assert ours.loss is not None and peer.loss is not None
            excess = ours.loss - peer.loss
            yield Result(
                f"loss {excess:+.5f} against {self.peer.program.name}", "<= 0", excess <= 0
            )


class Memory(NamedTuple):
    """Peak memory is bounded, and does not grow with ten times the rows."""

    job: Job
    limit_mb: float = TABLE_MB + 300
    growth: float = 0.1  # what still counts as the same

    def check(self, runner: Runner) -> Iterator[Result]:
        peaks = []
        for rows in (runner.rows // 10, runner.rows):
            peak = runner.measure(rows, self.job)[0].peak_mb
            peaks.append(peak)
            target = f"<= {self.limit_mb:.0f} MB"
            yield Result(f"{peak:.0f} MB on {rows:,} rows", target, peak <= self.limit_mb)
        growth = peaks[1] / peaks[0] - 1
        yield Result(f"growth {growth:+.1%}", f"<= {self.growth:.0%}", growth <= self.growth)


class StartUp(NamedTuple):
    """Seconds for --help, and for 100 rows with a warm and with an empty kernel cache."""

    help: float
    warm: float
    cold: float

    def check(self, runner: Runner) -> Iterator[Result]:
        arguments = ["-m", "streamlearn", "--help"]
        _warm_up, *times = (run_python(arguments).seconds for _ in range(1 + runner.repeats))
        yield _at_most(statistics.median(times), self.help, "--help")

        (warm,) = runner.measure(100, Job(STREAMLEARN, "tsv"))
        yield _at_most(warm.seconds, self.warm, "100 rows, warm kernel cache")

        with tempfile.TemporaryDirectory() as empty:
            cold = STREAMLEARN.run(runner.input("tsv", 100), 100, NUMBA_CACHE_DIR=empty)
        yield _at_most(cold.seconds, self.cold, "100 rows, empty kernel cache")
