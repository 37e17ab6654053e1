"""Generating inputs once, warming caches, and timing jobs in turn."""

import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench.process import run_python
from bench.programs import Program, Run

WARM_UP_ROWS = 10_000


class Job(NamedTuple):
    """A program on a generated log."""

    program: Program
    suffix: str  # a generator format, then .gz to compress it
    flags: str = ""


def median(runs: Sequence[Run]) -> Run:
    """The median time, with the highest peak of memory."""
    seconds = statistics.median(run.seconds for run in runs)
    return Run(seconds, max(run.peak_mb for run in runs), runs[0].loss)


class Runner:
    """One benchmark's settings, and its runs so far, which cases share."""

    def __init__(self, folder: Path, rows: int, repeats: int) -> None:
        self.folder, self.rows, self.repeats = folder, rows, repeats
        self._runs: dict[tuple[Job, int], list[Run]] = {}

    def input(self, suffix: str, rows: int) -> Path:
        """The path of a generated log, which is written if it is not there yet."""
        path = self.folder / f"{rows}.{suffix}"
        if not path.exists():
            print(f"generating {path}", file=sys.stderr)
            self.folder.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_name(f"unfinished-{path.name}")
            options = ["--rows", str(rows), "--format", suffix.removesuffix(".gz")]
            run_python(["-m", "data_gen", *options, "-o", str(unfinished)])
            unfinished.rename(path)
        return path

    def measure(self, rows: int, *jobs: Job) -> list[Run]:
        """Time jobs in turn, so that a slow spell hits them alike. None is timed twice over."""
        new: dict[Job, list[Run]] = {job: [] for job in jobs if (job, rows) not in self._runs}
        for job in new:
            self._run(job, min(rows, WARM_UP_ROWS))  # compiles bytecode and kernels
        for _ in range(self.repeats):
            for job, runs in new.items():
                runs.append(self._run(job, rows))
        self._runs |= {(job, rows): runs for job, runs in new.items()}
        return [median(self._runs[job, rows]) for job in jobs]

    def _run(self, job: Job, rows: int) -> Run:
        path = self.input(job.suffix, rows)
        with path.open("rb") as file:  # brings it into the page cache
            while file.read(1 << 20):
                pass
        return job.program.run(path, rows, job.flags)
