"""Training on Dask, with real processes on loopback: python -m bench.cluster."""

import argparse
import itertools
import logging
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import distributed
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import streamlearn as sl
from bench.checks import Result
from bench.process import run_python
from bench.runner import Runner
from data_gen import Log
from streamlearn.cluster import merges, parts, rounds, shards, tasks
from streamlearn.cluster.connection import local_cluster
from streamlearn.cluster.runs import ClusterRun
from streamlearn.cluster.schedule import next_round
from streamlearn.cluster.spread import Spread
from streamlearn.readers.inputs import find_inputs
from streamlearn.readers.schema import Purpose
from streamlearn.rows import Position
from streamlearn.running.run import schema_for

HELD_OUT_ROWS = 100_000
GROUP_ROWS = 1 << 14
# The projection's assumptions.
ALL_ROWS, MACHINES, LINK_BYTES_A_SECOND, SECONDS_A_TASK = 4e9, 32, 1.25e9, 0.001


def campaigns(rows: int) -> pa.Table:
    """A log whose fields imply each other, and whose campaigns come and go."""
    rng, age = np.random.default_rng(0), np.arange(rows) / rows

    def zipf(size: int) -> Any:
        return np.exp(rng.random(rows) * np.log(size)).astype(np.int64)

    campaign, site = (age * 600).astype(np.int64) + zipf(300), zipf(20_000)
    ad, advertiser = campaign * 8 + zipf(8), rng.integers(0, 150, 1000)[campaign]
    user = np.where(rng.random(rows) < 0.5, zipf(2_000_000), site * 37 + zipf(30))
    causes = [campaign, ad, advertiser, site, site // 5, site % 20, user, user % 97, zipf(6)]
    echoes = [campaign, campaign // 2, ad, ad % 5, advertiser % 12, site // 2, user // 2, user % 6]
    score = sum(rng.normal(0, 0.3, ids.max() + 1)[ids] for ids in causes) - 1.8
    clicks = (rng.random(rows) < 1 / (1 + np.exp(-score))).astype(np.int64)
    return pa.table({"click": clicks} | {f"c{k}": ids for k, ids in enumerate(causes + echoes)})


LOGS: dict[str, Callable[[int], pa.Table]] = {
    "independent": lambda rows: Log().table(rows),
    "campaigns": campaigns,
}


def _split_log(options: argparse.Namespace, name: str) -> tuple[Path, Path]:
    """The rows to learn, and those that follow them."""
    train, test = (options.dir / f"{name}-{options.rows}-{use}.parquet" for use in ("a", "b"))
    if not test.exists():
        table = LOGS[name](options.rows + HELD_OUT_ROWS)
        pq.write_table(table.slice(0, options.rows), train, row_group_size=GROUP_ROWS)
        pq.write_table(table.slice(options.rows), test)
    return train, test


def _run(learner: sl.Learner, client: Any, count: int) -> ClusterRun:
    model = learner._model
    return ClusterRun(model, schema_for(model, Purpose.TRAIN), Spread(client, shards=count))


def accuracy(options: argparse.Namespace) -> Iterator[Result]:
    settings = {"bits": options.bits, "optimizer": options.optimizer}
    with local_cluster(2) as cluster, distributed.Client(cluster) as client:
        for name in LOGS:
            train, test = _split_log(options, name)
            (alone := sl.Learner(**settings)).learn(train)
            expected = alone.evaluate(test).log_loss or 0
            yield Result(f"{name}: held-out log loss {expected:.5f} on one machine")
            for count in options.shards:
                (run := _run(spread := sl.Learner(**settings), client, count)).read_data(train)
                excess = (spread.evaluate(test).log_loss or 0) / expected - 1
                full = f"{run.rounds.count(count)} of {len(run.rounds)} rounds"
                met = excess <= 0.002 and count in run.rounds
                yield Result(f"{name}: {excess:+.3%} at {count} shards ({full})", "<= 0.2%", met)


def kill(options: argparse.Namespace) -> Iterator[Result]:
    train, _ = _split_log(options, "campaigns")
    with local_cluster(2) as cluster, distributed.Client(cluster) as client:
        (calm := _run(sl.Learner(bits=options.bits), client, 4)).read_data(train)
        run, pids = _run(sl.Learner(bits=options.bits), client, 4), client.run(os.getpid)
        killed: list[str] = []

        def kill_a_busy_worker() -> None:
            while not killed and not run.stop.is_set():
                for address, keys in client.processing().items():
                    is_learning = any(str(key).startswith("run_shard") for key in keys)
                    if is_learning and not killed and 2 * len(run.rounds) >= len(calm.rounds):
                        os.kill(pids[address], signal.SIGKILL)
                        killed.append(f"round {len(run.rounds) + 1} of {len(calm.rounds)}")
                time.sleep(0.02)

        (killer := threading.Thread(target=kill_a_busy_worker)).start()
        try:
            run.read_data(train)
        finally:
            run.stop.set()
            killer.join()
    is_same = run.model.digest() == calm.model.digest()
    when = killed[0] if killed else "no round"
    outcome = "the same model" if is_same else "another model"
    yield Result(f"a worker killed in {when}: {outcome}", "the same", is_same and bool(killed))


def scaling(options: argparse.Namespace) -> Iterator[Result]:
    runner, seconds = Runner(options.dir, options.large_rows, 1), []

    def timed(rows: int, workers: int) -> float:
        command = ["train", str(runner.input("parquet", rows)), "--workers", str(workers), "-q"]
        return run_python(["-m", "streamlearn", *command]).seconds

    timed(100_000, 2)  # compiles the kernels
    for workers in 1, 2:
        seconds.append(timed(options.large_rows, workers))
        yield Result(f"--workers {workers}: {seconds[-1]:.1f} s for {options.large_rows:,} rows")
    ratio = seconds[0] / seconds[1]
    yield Result(f"two workers at {ratio:.2f}x one", ">= 1.6x", ratio >= 1.6)


class _EndlessLog:
    """Stands in for a Cutter, so that the projection follows the real schedule of rounds."""

    def __init__(self) -> None:
        self.left, self.is_done = ALL_ROWS, False

    def rows_left(self) -> float:
        return self.left

    def least_rows(self) -> float:
        return shards.LEAST_ROWS

    def take(self, rows: float) -> tuple[float, float]:
        rows = min(rows, self.left)
        self.left -= rows
        self.is_done = self.left < 1
        return rows, rows

    def take_round(self, most_shards: int) -> list[float]:
        """The rows of each shard."""
        learned = int(ALL_ROWS - self.left)
        return cast(list[float], next_round(cast(Any, self), learned, most_shards, None))


def _measure_round(path: Path, rows: int) -> dict[str, float]:
    """Two shards learn the last third of the log after one has learned the rest."""
    job, model = tasks.Job(find_inputs([path]), Purpose.TRAIN), sl.Learner()._model
    head, held = parts.head_of(model), parts.changes_of(model, [None])
    for ends in [0, rows * 2 // 3], [0, 1, 2], [rows * 2 // 3, rows * 5 // 6, rows]:
        pieces = [shards.Shard(Position(0, a), Position(0, b)) for a, b in itertools.pairwise(ends)]
        started = time.perf_counter()
        reports, changes = zip(
            *(tasks.run_shard(job, head, held, its) for its in pieces), strict=True
        )
        learned = time.perf_counter()
        head, round = rounds.merged_head(head, reports)
        held = [merges.merge_part(head.settings, round, held[0], changes)]
        if ends[-1] == 2:
            empty_shard = (learned - started) / 2
    return {
        "shard rows": rows / 6,
        "seconds a shard": (learned - started) / 2,
        "seconds an empty shard": empty_shard,
        "seconds to merge a change": (time.perf_counter() - learned) / 2,
        "bytes a change": sum(array.nbytes for array in changes[0].tables[0]),
        "bytes of the model": sum(array.nbytes for array in held[0].tables[0]),
    }


def projection(options: argparse.Namespace) -> Iterator[Result]:
    path = Runner(options.dir, options.large_rows, 1).input("parquet", options.large_rows)
    _measure_round(path, 600)  # compiles the kernels
    measured = _measure_round(path, min(options.large_rows, 6 * shards.MOST_ROWS))
    for name, value in measured.items():
        yield Result(f"measured: {name} {value:,.{3 if value < 100 else 0}f}")
    rows, seconds, fixed, merging, change, whole = measured.values()
    for cores in 1, 8:
        log, total, count = _EndlessLog(), 0.0, 0
        while plan := log.take_round(MACHINES * cores):
            # A change is taken to be as large as the measured one, or to grow with its rows.
            changes = len(plan) * min(max(plan[0] / rows, 1), whole / change) / MACHINES
            total += fixed + (seconds - fixed) * plan[0] / rows + changes * merging
            total += (whole + changes * change) / LINK_BYTES_A_SECOND
            total, count = total + (len(plan) + 1) * (MACHINES + 1) * SECONDS_A_TASK, count + 1
        machines = f"{MACHINES} machines, {MACHINES * cores} shards"
        yield Result(f"projection, not a measurement: {machines}, {count} rounds, {total:,.0f} s")
    alone = ALL_ROWS * (seconds - fixed) / rows
    yield Result(f"projection, not a measurement: one core, {alone:,.0f} s")


CASES = {case.__name__: case for case in (accuracy, kill, scaling, projection)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.cluster", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=CASES, default=CASES)
    add("--rows", type=int, default=4_000_000, help="for accuracy and kill")
    add("--large-rows", type=int, default=50_000_000, help="for scaling and projection")
    add("--shards", type=int, nargs="+", default=[2, 8, 64], help="for accuracy")
    add("--bits", type=int, default=22, help="for accuracy and kill")
    add("--optimizer", default="auto", help="for accuracy")
    add("--dir", type=Path, default=Path(tempfile.gettempdir(), "streamlearn-bench"))
    options = parser.parse_args()
    options.dir = options.dir.resolve()
    options.dir.mkdir(parents=True, exist_ok=True)
    logging.getLogger("streamlearn").setLevel(logging.ERROR)
    for name in options.only:
        for result in CASES[name](options):
            print(result.line(name, 11, 62), flush=True)


if __name__ == "__main__":
    main()
