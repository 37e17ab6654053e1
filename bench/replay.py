"""Replay against its targets: speed, the coverage of its intervals, and finding planted pairs."""

import argparse
import itertools
import json
import logging
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bench.checks import Result
from bench.process import Finished, RunFailed
from bench.programs import VW, Program, Report
from bench.runner import Job, Runner

# The same grid for both: two update rules, two table sizes, and one cross or none.
GRID = "--try optimizer=auto,ftrl --try bits=18,22 --try cross=none,r:t"
VW_GRID = [
    " ".join(flags)
    for flags in itertools.product(("", "--ftrl"), ("-b 18", "-b 22"), ("", "-q rt"))
]
SPEED_UP, COVERAGE = 20, 0.9


def _read_replay(finished: Finished) -> Report:
    entries = json.loads(finished.stdout)["configurations"]
    is_whole = len(entries) == len(VW_GRID) and not any(entry["error"] for entry in entries)
    return Report(min(entry["rows"] for entry in entries) * is_whole, entries[0]["log_loss"])


REPLAY = Program("replay", ("-m", "streamlearn", "replay", "--json", "--quiet"), _read_replay)


def speed(runner: Runner) -> Iterator[Result]:
    peers = [Job(VW, "vw-letters", flags) for flags in VW_GRID]
    jobs = Job(REPLAY, "vw-letters", GRID), Job(REPLAY, "parquet", GRID.replace("r:t", "c5:c7"))
    text, parquet, *theirs = runner.measure(runner.rows, *jobs, *peers)
    total, best = sum(run.seconds for run in theirs), min(run.loss or 0 for run in theirs)
    yield Result(f"{len(theirs)} VW runs {total:.2f} s, best loss {best:.5f}")
    for name, run in ("VW text", text), ("Parquet", parquet):
        yield Result(
            f"replay of {name} {run.seconds:.2f} s, {run.peak_mb:.0f} MB, best loss {run.loss:.5f}"
        )
        ratio = total / run.seconds
        yield Result(f"{ratio:.1f}x on {runner.rows:,} rows", f">= {SPEED_UP}x", ratio >= SPEED_UP)


def expected_loss(predictions: Path, truth: Any) -> float:
    import numpy as np

    p = np.loadtxt(predictions)
    return float(-np.mean(truth * np.log(p) + (1 - truth) * np.log1p(-p)))


class Coverage(NamedTuple):
    covered: int
    width: float  # the intervals' mean


def coverage(seeds: int, rows: int, drift: float = 0.0, **tries: list[object]) -> Coverage:
    """The true difference is that of the expected losses, under each row's true probability."""
    import numpy as np

    import streamlearn
    from data_gen import Log

    covered, width = 0, 0.0
    for seed in range(seeds):
        log = Log(seed=seed, drift=drift)
        chunks = list(log.chunks(rows))
        truth = np.concatenate([chunk.probabilities for chunk in chunks])
        with tempfile.TemporaryDirectory() as folder:
            grid = tries or {"optimizer": ["auto", "ftrl"]}
            result = streamlearn.replay(
                [c.table() for c in chunks], tries=grid, bits=20, predictions=folder
            )
            first, second = (expected_loss(Path(folder, f"{k}.txt"), truth) for k in (1, 2))
        found = next(entry["difference"] for entry in result.configurations if entry["number"] == 2)
        covered += int(found["low"] <= second - first <= found["high"])
        width += (found["high"] - found["low"]) / seeds
    return Coverage(covered, width)


def coverages(seeds: int, rows: int) -> Iterator[Result]:
    cases: dict[str, dict[str, Any]] = {
        "auto against ftrl": {},
        "two hash seeds": {"hash_seed": [0, 1]},
        "auto against ftrl, drifting": {"drift": 1e6 / rows},
    }
    for name, options in cases.items():
        covered, width = coverage(seeds, rows, **options)
        measured = f"{name}: {covered} of {seeds} covered, mean width {width:.5f}"
        yield Result(measured, f">= {COVERAGE:.0%}", covered >= COVERAGE * seeds)


def crosses(seeds: int, rows: int, pairs: int = 3) -> Iterator[Result]:
    import streamlearn
    from data_gen import Log

    found = 0
    for seed in range(seeds):
        log = Log(seed=seed, pairs=pairs)
        result = streamlearn.replay(log.table(rows), suggest_crosses=pairs)
        lines = result.summary["suggested_crosses"]
        found += sum({*line["cross"].split(":")} in map(set, log.planted_pairs) for line in lines)
    measured = f"{found} of {seeds * pairs} planted pairs found in {rows:,} rows"
    yield Result(measured, "all", found == seeds * pairs)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.replay", description=__doc__)
    add, names = parser.add_argument, ["speed", "coverage", "crosses"]
    add("--only", nargs="+", choices=names, default=names)
    add("--rows", type=int, help="default: 10,000,000 for speed, 30,000 and 200,000 for the others")
    add("--seeds", type=int, help="default: 100 for coverage, 10 for crosses")
    add("--repeats", type=int, default=1)
    add("--dir", type=Path, default=Path(tempfile.gettempdir(), "streamlearn-bench"))
    options = parser.parse_args()
    logging.getLogger("streamlearn").setLevel(logging.ERROR)
    cases = {
        "speed": speed(Runner(options.dir.resolve(), options.rows or 10**7, options.repeats)),
        "coverage": coverages(options.seeds or 100, options.rows or 30_000),
        "crosses": crosses(options.seeds or 10, options.rows or 200_000),
    }
    for name in options.only:
        for result in cases[name]:
            print(result.line(name, 9, 68), flush=True)


if __name__ == "__main__":
    try:
        main()
    except RunFailed as error:
        sys.exit(f"error: {error}")
