"""python -m bench.factors: what factorization machines gain, what they cost, and how fast."""

import argparse
import itertools
import string
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.checks import PUBLIC_DATA, Result, Speed
from bench.process import RunFailed, run_python
from bench.programs import STREAMLEARN, VW
from bench.runner import Job, Runner
from data_gen import Log

FORMAT = "vw-letters"  # the only one in which VW's flags can tell the 39 fields apart
FM, FFM = "--factors 8", "--factors 4 --field-aware"
PAIRS, RANK = 10, 4
ALL_LETTERS = string.ascii_letters[:39]
# Under its default update, --lrqfa on 39 fields has a loss above 10.
VW_UPDATES = ("-l 0.5", "-l 0.1", *(f"--adaptive -l {rate}" for rate in (0.03, 0.01, 0.003)))
SAMPLES = {
    "criteo": ("clicks/criteo.tsv.gz", 23_897, ""),
    "avazu": ("clicks/avazu.csv.gz", 12_787, "--ignore id"),
    "open-bandit": ("clicks/open-bandit.csv.gz", 10_000, "--ignore c0,timestamp,propensity_score"),
}


class Rival(NamedTuple):
    """What is asked of VW."""

    runs: bool
    knows_fields: bool  # which ones hold the planted pairs


def _lrqfa(letters: str) -> str:
    return f"--lrqfa {letters}{RANK} -b 24"


def planted_letters() -> str:
    """The namespaces that hold the planted pairs."""
    log = Log(pairs=PAIRS, rank=RANK)
    names = [column.name for column in next(log.chunks(1)).columns]
    held = {name for pair in log.planted_pairs for name in pair}
    return "".join(letter for letter, name in zip(ALL_LETTERS, names, strict=True) if name in held)


def vw_models(knows_fields: bool) -> dict[str, str]:
    """Flags by title. Every field keeps its linear weights."""
    if not knows_fields:
        return {"VW -q ::": "-q :: -b 24", "VW --lrqfa": _lrqfa(ALL_LETTERS)}
    letters = planted_letters()
    crosses = " ".join(f"-q {a}{b}" for a, b in itertools.combinations(letters, 2))
    return {
        f"VW -q on {len(letters)} fields": f"{crosses} -b 24",
        f"VW --lrqfa on {len(letters)} fields": _lrqfa(letters),
    }


def _loss(job: Job, path: Path, rows: int) -> float:
    loss = job.program.run(path, rows, job.flags).loss
    assert loss is not None
    return loss


def _planted_log(folder: Path, rows: int) -> tuple[Path, float]:
    """A log with rank-4 effects on ten pairs, and the expected log loss of its truth."""
    log, truth = folder / f"planted-{rows}.{FORMAT}", folder / f"planted-{rows}.truth"
    if not log.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = log.with_name(f"unfinished-{log.name}")
        options = f"--rows {rows} --format {FORMAT} --pairs {PAIRS} --rank {RANK}".split()
        run_python(["-m", "data_gen", *options, "-o", str(unfinished), "--truth", str(truth)])
        unfinished.rename(log)
    p = np.loadtxt(truth)
    return log, -float(np.mean(p * np.log(p) + (1 - p) * np.log1p(-p)))


def planted(runner: Runner, vw: Rival) -> Iterator[Result]:
    log, truth = _planted_log(runner.folder, runner.rows)
    linear, fm, ffm = (
        _loss(Job(STREAMLEARN, FORMAT, f"--format vw {flags}"), log, runner.rows)
        for flags in ("", FM, FFM)
    )
    yield Result(f"true probabilities {truth:.5f}, linear {linear:.5f}")
    closed = [(linear - loss) / (linear - truth) for loss in (fm, ffm)]
    yield Result(f"FM {fm:.5f} closes {closed[0]:.1%} of the gap")
    yield Result(f"FFM {ffm:.5f} closes {closed[1]:.1%} of the gap", ">= 70%", closed[1] >= 0.7)
    for name, flags in vw_models(vw.knows_fields).items() if vw.runs else ():
        # VW takes a minute or two for a million rows, so its update is chosen on a fiftieth.
        rows = max(runner.rows // 50, 10)
        head = _planted_log(runner.folder, rows)[0]
        jobs = {update: Job(VW, FORMAT, f"{flags} {update}") for update in VW_UPDATES}
        _, best = min((_loss(job, head, rows), update) for update, job in jobs.items())
        loss = _loss(jobs[best], log, runner.rows)
        yield Result(f"{name} {best} {loss:.5f}", "> FFM", loss > ffm)


def real(runner: Runner, vw: Rival) -> Iterator[Result]:
    for name, (file, rows, reading) in SAMPLES.items():
        path = (PUBLIC_DATA / file).resolve()
        if not path.exists():
            yield Result(f"skipped: no {path}; set STREAMLEARN_DATA to the samples' folder")
            continue
        linear, *losses = (
            _loss(Job(STREAMLEARN, "", f"{reading} {flags}"), path, rows) for flags in ("", FM, FFM)
        )
        for model, loss in zip(("FM", "FFM"), losses, strict=True):
            excess = loss / linear - 1
            measured = f"{name} {model} {loss:.5f}, {excess:+.2%} on {linear:.5f}"
            yield Result(measured, "<= +0.2%", excess <= 0.002)


def speed(runner: Runner, vw: Rival) -> Iterator[Result]:
    ours = Job(STREAMLEARN, FORMAT, f"--format vw {FFM}")
    if vw.runs:
        theirs = Job(VW, FORMAT, _lrqfa(ALL_LETTERS))
        yield from Speed(ours, theirs, ratio=7, divisor=10).check(runner)
    else:
        (run,) = runner.measure(runner.rows // 10, ours)
        yield Result(f"{run.seconds:.2f} s and {run.peak_mb:.0f} MB on {runner.rows // 10:,} rows")


PARTS = {"real": real, "planted": planted, "speed": speed}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.factors", description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, default=10_000_000, help="the targets are for %(default)s")
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="NAME", help="of %(choices)s")
    add("--repeats", type=int, default=1, help="timed runs of each program (default %(default)s)")
    vw_option = parser.add_mutually_exclusive_group().add_argument
    vw_option("--no-vw", action="store_true", help="leave out VW, which needs most of an hour")
    vw_option(
        "--vw-planted-fields",
        action="store_true",
        help="in planted, VW pairs only the fields that hold the planted pairs, which favours it "
        "and takes minutes",
    )
    folder = Path(tempfile.gettempdir(), "streamlearn-bench")
    add("--dir", type=Path, default=folder, help="keeps generated inputs (default %(default)s)")
    options = parser.parse_args()
    runner = Runner(options.dir.resolve(), options.rows, options.repeats)
    vw = Rival(not options.no_vw, options.vw_planted_fields)
    for name in options.only:
        for result in PARTS[name](runner, vw):
            print(result.line(name, 8, 50), flush=True)


if __name__ == "__main__":
    try:
        main()
    except RunFailed as error:
        sys.exit(f"error: {error}")
